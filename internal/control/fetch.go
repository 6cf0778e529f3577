package control

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/clewmesh/clew/internal/compile"
	"github.com/clewmesh/clew/internal/jwks"
)

// maxDocument bounds a key set and an OpenID configuration.
const maxDocument = 1 << 20

// fetchKeys returns the key set of a source. Its errors quote no body, since they end up in a status.
func fetchKeys(ctx context.Context, network Network, source compile.KeySource, terms compile.KeyTerms) (string, error) {
	dialler, err := newGuardedDialler(network, terms.AllowedRanges)
	if err != nil {
		return "", err
	}
	// Redirects pass the same dialler. An HTTP proxy would hide the address from it, so none is used.
	client := &http.Client{Transport: &http.Transport{DialContext: dialler.dial, DisableKeepAlives: true}, CheckRedirect: checkRedirect}
	ctx, cancel := context.WithTimeout(ctx, terms.Timeout)
	defer cancel()
	address := source.URL
	if source.Discovery {
		if address, err = discover(ctx, client, address); err != nil {
			return "", err
		}
	}
	document, err := get(ctx, client, address)
	if err != nil {
		return "", err
	}
	set, err := jwks.Parse(string(document))
	if err != nil {
		return "", fmt.Errorf("reading %s: %w", address, err)
	}
	return set.String(), nil
}

func checkRedirect(next *http.Request, via []*http.Request) error {
	const maxRedirects = 10
	switch {
	case len(via) > maxRedirects:
		return fmt.Errorf("more than %d redirects", maxRedirects)
	case via[len(via)-1].URL.Scheme == "https" && next.URL.Scheme != "https":
		return errors.New("a redirect leads from HTTPS to plain HTTP")
	}
	return nil
}

func discover(ctx context.Context, client *http.Client, address string) (keysURL string, _ error) {
	if !strings.HasPrefix(address, "http://") && !strings.HasPrefix(address, "https://") {
		return "", errors.New("the issuer is not a URL at which to discover them; set jwksUri or jwks")
	}
	document, err := get(ctx, client, address)
	if err != nil {
		return "", err
	}
	var configuration struct {
		Keys string `json:"jwks_uri"`
	}
	if json.Unmarshal(document, &configuration) != nil || configuration.Keys == "" {
		return "", fmt.Errorf("%s gives no jwks_uri", address)
	}
	return configuration.Keys, nil
}

func get(ctx context.Context, client *http.Client, address string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, http.NoBody)
	if err != nil {
		return nil, err
	}
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s answers with status %d", address, response.StatusCode)
	}
	document, err := io.ReadAll(io.LimitReader(response.Body, maxDocument+1))
	if len(document) > maxDocument {
		return nil, fmt.Errorf("%s is longer than the limit of %d bytes", address, maxDocument)
	}
	return document, err
}
