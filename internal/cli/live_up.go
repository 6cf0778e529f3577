package cli

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"net"
	"net/http"
	"strconv"
	"strings"

	"github.com/clewmesh/clew/internal/live"
)

// upAddress takes a port, or the dashboard's address as clew up prints it.
func upAddress(text string) (string, error) {
	host, port := "127.0.0.1", strings.TrimSuffix(strings.TrimPrefix(text, "http://"), "/")
	if givenHost, givenPort, err := net.SplitHostPort(port); err == nil && givenHost != "" {
		host, port = givenHost, givenPort
	}
	if number, err := strconv.ParseUint(port, 10, 16); err != nil || number == 0 {
		return "", fmt.Errorf("--up=%s is neither a port nor the address of clew up's dashboard", text)
	}
	return net.JoinHostPort(host, port), nil
}

// upSource words the failures of a connection to clew up.
type upSource struct {
	client live.Client
	// advice is for when nothing listens.
	advice string
}

func newUpSource(address, advice string) upSource {
	// With no Proxy: in a command that clew up runs, $HTTP_PROXY leads into the mesh.
	return upSource{live.Client{URL: "http://" + address, HTTP: &http.Client{Transport: new(http.Transport)}}, advice}
}

func (s upSource) Tap(ctx context.Context, filter live.Filter) iter.Seq2[live.Event, error] {
	return worded(s, s.client.Tap(ctx, filter))
}

func (s upSource) Flows(ctx context.Context, namespace string) iter.Seq2[live.Snapshot, error] {
	return worded(s, s.client.Flows(ctx, namespace))
}

func worded[T any](s upSource, values iter.Seq2[T, error]) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for value, err := range values {
			if failure, ok := errors.AsType[*net.OpError](err); ok && failure.Op == "dial" {
				err = fmt.Errorf("no clew up is running at %s; %s", s.client.URL, s.advice)
			} else if errors.Is(err, live.ErrEnded) {
				err = errors.New("clew up has stopped")
			} else if _, refused := errors.AsType[*live.RefusedError](err); refused {
				err = fmt.Errorf("%s answers %w", s.client.URL, err)
			}
			if !yield(value, err) {
				return
			}
		}
	}
}
