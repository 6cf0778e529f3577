package status

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/clewmesh/clew/internal/kube"
)

// ListingPath is where the listing is asked of a control plane, through the API server's proxy.
const ListingPath = "/proxies"

const fetchTimeout = 20 * time.Second

// Fetch returns the proxies of one namespace, or of all for "". The caller proves a right to them by
// a token that it can have made: for the installation's viewer, or for a namespace's default account.
func Fetch(ctx context.Context, cluster *kube.Cluster, installation kube.Installation, namespace string) (Listing, error) {
	return fetch[Listing](ctx, cluster, installation, ListingPath, namespace)
}

func fetch[T any](ctx context.Context, cluster *kube.Cluster, installation kube.Installation, path, namespace string) (answer T, err error) {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	token, err := cluster.ViewerToken(ctx, installation.Namespace, installation.Viewer())
	if apierrors.IsForbidden(err) && namespace != "" {
		token, err = cluster.ViewerToken(ctx, namespace, "default")
	}
	if err != nil {
		return answer, err
	}
	result := cluster.ToControl(installation).Suffix(path).Param("namespace", namespace).SetHeader(kube.TokenHeader, token).Do(ctx)
	if err := result.Error(); apierrors.IsNotFound(err) && path != ListingPath {
		return answer, installation.Outdated()
	} else if err != nil {
		return answer, fmt.Errorf("asking the control plane %s/%s: %w", installation.Namespace, installation.Control(), err)
	}
	body, _ := result.Raw() // its error is the same
	if err := json.Unmarshal(body, &answer); err != nil {
		return answer, fmt.Errorf("reading the control plane's answer: %w", err)
	}
	return answer, nil
}
