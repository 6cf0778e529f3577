// Package remote watches a cluster's mesh through its API server.
package remote

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/clewmesh/clew/internal/kube"
	"github.com/clewmesh/clew/internal/live"
)

const (
	// A stream that has ended is opened again for this long, which covers a restart of the control plane.
	resumeTimeout = time.Minute
	resumePause   = 250 * time.Millisecond
	maxPause      = 4 * time.Second
)

// ErrForbidden is for a user who lacks a permission. The error that wraps it says which.
var ErrForbidden = errors.New("not allowed")

type source struct {
	cluster      *kube.Cluster
	installation kube.Installation
	http         *http.Client
}

// New returns the source of a cluster's mesh. Each of its streams needs the right to have a token made:
// for the installation's [kube.Installation.Tapper] or, to see one namespace, for one of [kube.TapAccounts] there.
func New(cluster *kube.Cluster, installation kube.Installation) (live.Source, error) {
	config := rest.CopyConfig(cluster.Config)
	config.Timeout = 0 // it would cut a stream short
	client, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, fmt.Errorf("the kubeconfig cannot be used: %w", err)
	}
	return &source{cluster, installation, client}, nil
}

func (s *source) Tap(ctx context.Context, filter live.Filter) iter.Seq2[live.Event, error] {
	return resume(ctx, s, filter.Namespace, func(c live.Client) iter.Seq2[live.Event, error] { return c.Tap(ctx, filter) })
}

func (s *source) Flows(ctx context.Context, namespace string) iter.Seq2[live.Snapshot, error] {
	return resume(ctx, s, namespace, func(c live.Client) iter.Seq2[live.Snapshot, error] { return c.Flows(ctx, namespace) })
}

// resume goes on from one stream to the next. A replica ends each after some minutes, so that the user's
// rights are checked again, and when it stops.
func resume[T any](ctx context.Context, s *source, namespace string, open func(live.Client) iter.Seq2[T, error]) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		// The first stream gets one try.
		var giveUp time.Time
		for pause := resumePause; ; pause = min(2*pause, maxPause) {
			client, err := s.client(ctx, namespace)
			if err == nil {
				for value, failure := range open(client) {
					if err = s.explain(failure); err == nil && !yield(value, nil) {
						return
					}
				}
			}
			if errors.Is(err, live.ErrEnded) {
				giveUp, pause = time.Now().Add(resumeTimeout), resumePause
			} else if ctx.Err() == nil && (errors.Is(err, ErrForbidden) || time.Now().After(giveUp)) {
				yield(*new(T), err)
				return
			}
			select {
			case <-ctx.Done():
				return
			case <-time.After(pause):
			}
		}
	}
}

func (s *source) client(ctx context.Context, namespace string) (live.Client, error) {
	token, err := s.token(ctx, namespace)
	return live.Client{URL: s.cluster.ToControl(s.installation).URL().String(), HTTP: s.http, Header: http.Header{kube.TokenHeader: {token}}}, err
}

// token returns one of the narrowest account that the user may have one of.
func (s *source) token(ctx context.Context, namespace string) (string, error) {
	if namespace != "" {
		for _, account := range kube.TapAccounts() {
			token, err := s.cluster.ViewerToken(ctx, namespace, account)
			if !apierrors.IsForbidden(err) && !apierrors.IsNotFound(err) {
				return token, err
			}
		}
	}
	switch token, err := s.cluster.ViewerToken(ctx, s.installation.Namespace, s.installation.Tapper()); {
	case apierrors.IsForbidden(err) && namespace != "":
		return "", fmt.Errorf("%w to watch the namespace %s: that takes the right to create serviceaccounts/token for its account %s or default, as the role edit has",
			ErrForbidden, namespace, kube.TapAccount)
	case apierrors.IsForbidden(err):
		return "", fmt.Errorf("%w to watch all namespaces: name one with -n, or get the right to create serviceaccounts/token for %s/%s",
			ErrForbidden, s.installation.Namespace, s.installation.Tapper())
	case apierrors.IsNotFound(err):
		return "", s.installation.Outdated()
	default:
		return token, err
	}
}

// explain words a failure of a stream, which may be nil.
func (s *source) explain(err error) error {
	refusal, refused := errors.AsType[*live.RefusedError](err)
	if !refused {
		return err
	}
	// The API server answers with a Status, and the control plane with text.
	var status metav1.Status
	fromAPIServer := json.Unmarshal([]byte(refusal.Body), &status) == nil && status.Message != ""
	message := refusal.Body
	if fromAPIServer {
		message = status.Message
	}
	switch {
	case refusal.Status == http.StatusForbidden:
		return fmt.Errorf("%w: %s", ErrForbidden, message)
	case refusal.Status == http.StatusNotFound && !fromAPIServer:
		return s.installation.Outdated()
	}
	return fmt.Errorf("asking the control plane %s/%s: %s", s.installation.Namespace, s.installation.Control(), message)
}
