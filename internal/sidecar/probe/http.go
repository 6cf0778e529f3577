package probe

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"

	"github.com/clewmesh/clew/internal/bootstrap"
)

// The kubelet's limits.
const (
	maxRedirects = 10
	maxBody      = 10 << 10
)

func checkHTTP(spec bootstrap.Probe, app netip.AddrPort, dial Dial) check {
	client, target, isHook := newClient(dial), targetOf(spec, app), spec.Timeout == 0
	return func(ctx context.Context, userAgent string) (int, error) {
		header := headerOf(spec, userAgent)
		status, err := get(ctx, client, target, header)
		// The kubelet lets a hook that names HTTPS by mistake fall back, without its credentials.
		if isHook && errors.Is(err, http.ErrSchemeMismatch) {
			plain := target
			plain.Scheme = "http"
			header.Del("Authorization")
			return get(ctx, client, plain, header)
		}
		return status, err
	}
}

func newClient(dial Dial) *http.Client {
	return &http.Client{
		Transport: &http.Transport{
			DialContext: func(ctx context.Context, _, address string) (net.Conn, error) {
				parsed, err := netip.ParseAddrPort(address)
				if err != nil {
					return nil, err
				}
				return dial(ctx, parsed)
			},
			TLSClientConfig:        &tls.Config{InsecureSkipVerify: true}, // as the kubelet does
			ForceAttemptHTTP2:      true,
			DisableKeepAlives:      true,
			DisableCompression:     true,
			MaxResponseHeaderBytes: 1 << 20,
		},
		// A redirect to another host is not followed, and counts as a success.
		CheckRedirect: func(next *http.Request, earlier []*http.Request) error {
			switch {
			case next.URL.Hostname() != earlier[0].URL.Hostname():
				return http.ErrUseLastResponse
			case len(earlier) >= maxRedirects:
				return fmt.Errorf("stopped after %d redirects", maxRedirects)
			}
			return nil
		},
	}
}

// targetOf reads a probe's path as the kubelet does: as a URL if it is one, and otherwise as a bare path.
func targetOf(spec bootstrap.Probe, app netip.AddrPort) url.URL {
	target, err := url.Parse(spec.Path)
	if err != nil || target.Opaque != "" {
		target = &url.URL{Path: spec.Path}
	}
	target.Scheme, target.Host = string(spec.Kind), app.String()
	return *target
}

// headerOf returns the author's headers and the kubelet's defaults, which an empty value takes away.
func headerOf(spec bootstrap.Probe, userAgent string) http.Header {
	header := http.Header{}
	for _, field := range spec.Headers {
		header.Add(field.Name, field.Value)
	}
	if header.Values("User-Agent") == nil {
		header.Set("User-Agent", userAgent)
	}
	if header.Values("Accept") == nil {
		header.Set("Accept", "*/*")
	} else if header.Get("Accept") == "" {
		header.Del("Accept")
	}
	return header
}

func get(ctx context.Context, client *http.Client, target url.URL, header http.Header) (status int, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, target.String(), nil)
	if err != nil {
		return 0, err
	}
	request.Header, request.Host = header, header.Get("Host")
	response, err := client.Do(request)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	if response.StatusCode < http.StatusOK {
		return 0, fmt.Errorf("the app answered %s", response.Status)
	}
	// A body that breaks off or hangs fails a probe, whatever the status.
	_, err = io.Copy(io.Discard, io.LimitReader(response.Body, maxBody))
	return response.StatusCode, err
}
