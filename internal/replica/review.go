package replica

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/clewmesh/clew/internal/kube"
)

const (
	maxToken = 16 << 10

	accountPrefix = "system:serviceaccount:"
	podNameExtra  = "authentication.kubernetes.io/pod-name"
	podUIDExtra   = "authentication.kubernetes.io/pod-uid"
	nodeNameExtra = "authentication.kubernetes.io/node-name"
)

var errBadToken = errors.New("the token is refused")

// caller is what a service-account token proves. Only a token that is bound to a pod names one.
type caller struct {
	namespace, account string
	pod                string
	podUID             types.UID
	// node is that pod's.
	node string
}

func (c caller) is(namespace, account string) bool {
	return c.namespace == namespace && c.account == account
}

// reviewer asks the API server about tokens. It is safe for concurrent use.
type reviewer struct {
	cluster *kube.Cluster
	turns   *turns
}

func newReviewer(cluster *kube.Cluster) *reviewer {
	return &reviewer{cluster, newTurns()}
}

// review returns an errBadToken, unless it is the API server that failed. from is the caller's "host:port".
func (r *reviewer) review(ctx context.Context, from, token, audience string) (caller, error) {
	if token == "" || len(token) > maxToken {
		return caller{}, fmt.Errorf("%w: a service account's token for the audience %s is required", errBadToken, audience)
	}
	review := &authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: token, Audiences: []string{audience}}}
	var err error
	if late := r.turns.take(ctx, from, func() {
		review, err = r.cluster.AuthenticationV1().TokenReviews().Create(ctx, review, metav1.CreateOptions{})
	}); late != nil {
		return caller{}, fmt.Errorf("waiting to review the token: %w", late)
	}
	if err != nil {
		return caller{}, fmt.Errorf("reviewing the token: %w", err)
	}
	user := review.Status.User
	name, isAccount := strings.CutPrefix(user.Username, accountPrefix)
	switch {
	case !review.Status.Authenticated:
		return caller{}, fmt.Errorf("%w: the API server does not take it: %s", errBadToken, review.Status.Error)
	case !slices.Contains(review.Status.Audiences, audience): // an authenticator may pass over audiences
		return caller{}, fmt.Errorf("%w: it is not for the audience %s", errBadToken, audience)
	case !isAccount:
		return caller{}, fmt.Errorf("%w: it is not a service account's", errBadToken)
	}
	c := caller{pod: strings.Join(user.Extra[podNameExtra], ","), podUID: types.UID(strings.Join(user.Extra[podUIDExtra], ","))}
	c.node = strings.Join(user.Extra[nodeNameExtra], ",")
	c.namespace, c.account, _ = strings.Cut(name, ":")
	return c, nil
}
