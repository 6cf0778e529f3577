package replica

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	grpcstatus "google.golang.org/grpc/status"
	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/clewmesh/clew/internal/bootstrap"
	"github.com/clewmesh/clew/internal/discovery"
	"github.com/clewmesh/clew/internal/kube"
	"github.com/clewmesh/clew/internal/plan"
)

const (
	// parallelReviews keeps callers that have proved nothing from flooding the API server.
	parallelReviews = 32
	maxToken        = 16 << 10
	// authorizeTimeout covers the review, and the wait for a pod that is newer than the informer knows.
	authorizeTimeout = 8 * time.Second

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
	slots   *semaphore.Weighted
}

func newReviewer(cluster *kube.Cluster) *reviewer {
	return &reviewer{cluster, semaphore.NewWeighted(parallelReviews)}
}

// review returns an errBadToken, unless it is the API server that failed.
func (r *reviewer) review(ctx context.Context, token, audience string) (caller, error) {
	if token == "" || len(token) > maxToken {
		return caller{}, fmt.Errorf("%w: a service account's token for the audience %s is required", errBadToken, audience)
	}
	if err := r.slots.Acquire(ctx, 1); err != nil {
		return caller{}, fmt.Errorf("waiting to review the token: %w", err)
	}
	defer r.slots.Release(1)
	review, err := r.cluster.AuthenticationV1().TokenReviews().Create(ctx, &authenticationv1.TokenReview{
		Spec: authenticationv1.TokenReviewSpec{Token: token, Audiences: []string{audience}},
	}, metav1.CreateOptions{})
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

// authorize lets a proxy act for the very pod that its token is bound to, and a node's proxy for the
// ambient pods of that node. Nobody may act for any other.
func (r *replica) authorize(ctx context.Context, id plan.WorkloadID) error {
	ctx, cancel := context.WithTimeout(ctx, authorizeTimeout)
	defer cancel()
	err := r.checkProxy(ctx, id)
	if !discovery.IsWithheld(err) { // that is asked about again and again
		r.metrics.authorized(grpcstatus.Code(err))
	}
	return err
}

func (r *replica) checkProxy(ctx context.Context, id plan.WorkloadID) error {
	var token string
	for _, value := range metadata.ValueFromIncomingContext(ctx, "authorization") {
		token = strings.TrimPrefix(value, "Bearer ")
	}
	if node, known := r.nodeProxies.nodeOf(token); known {
		return r.checkNode(node, id)
	}
	caller, err := r.reviewer.review(ctx, token, bootstrap.TokenAudience)
	own := plan.NewWorkloadID(caller.namespace, caller.pod)
	switch {
	case errors.Is(err, errBadToken):
		return grpcstatus.Error(codes.Unauthenticated, err.Error())
	case err != nil:
		return grpcstatus.Error(codes.Unavailable, err.Error())
	case caller.pod == "" || caller.podUID == "":
		return grpcstatus.Error(codes.PermissionDenied, "the token is bound to no pod")
	case caller.is(r.Installation.Namespace, r.Installation.NodeProxy()) && caller.node != "":
		r.nodeProxies.remember(token, caller.node)
		return r.checkNode(caller.node, id)
	case id != own:
		return grpcstatus.Errorf(codes.PermissionDenied, "the token is that of the pod %s, not of %q", own, id)
	}
	switch pod := r.pods.await(ctx, id, caller.podUID); {
	case pod == nil:
		return grpcstatus.Errorf(codes.Unavailable, "the pod %s is not known here as one with Clew's proxy", id)
	case !r.isOwn(pod.ServedBy):
		return grpcstatus.Errorf(codes.PermissionDenied, "the pod %s was not injected by the revision %s", id, r.Installation.Revision)
	}
	return nil
}
