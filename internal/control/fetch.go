package control

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"github.com/clewmesh/clew/internal/compile"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/jwks"
)

// maxDocument bounds a key set and an OpenID configuration.
const maxDocument = 1 << 20

// Network is the way to issuers.
type Network interface {
	DialContext(ctx context.Context, network, address string) (net.Conn, error)
	LookupNetIP(ctx context.Context, network, host string) ([]netip.Addr, error)
}

type machineNetwork struct {
	net.Dialer
	net.Resolver
}

// guardedDialler keeps whoever may write a RequestAuthentication from having the control plane call
// its own machine, or a cloud's metadata service.
type guardedDialler struct {
	network Network
	allowed []netip.Prefix
}

// awsMetadata is the one such service whose address is not link-local.
var awsMetadata = netip.MustParseAddr("fd00:ec2::254")

func newGuardedDialler(network Network, allowedRanges string) (guardedDialler, error) {
	d := guardedDialler{network: network}
	for text := range strings.FieldsSeq(strings.ReplaceAll(allowedRanges, ",", " ")) {
		subnet, err := config.ParseSubnet(text)
		if err != nil {
			return d, fmt.Errorf("%q in the mesh's %s is not a range such as 127.0.0.0/8", text, compile.AllowedKeyRanges)
		}
		d.allowed = append(d.allowed, subnet)
	}
	return d, nil
}

func (d guardedDialler) permits(ip netip.Addr) bool {
	// Loopback, link-local, multicast and unspecified addresses are not global unicast. Private ones are.
	return ip.IsGlobalUnicast() && ip != awsMetadata || slices.ContainsFunc(d.allowed, func(subnet netip.Prefix) bool { return subnet.Contains(ip) })
}

// dial connects to the very address that it has checked, so that a second look-up cannot give another.
func (d guardedDialler) dial(ctx context.Context, network, address string) (net.Conn, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	var addresses []netip.Addr
	if ip, notAddress := netip.ParseAddr(host); notAddress == nil {
		addresses = append(addresses, ip)
	} else if addresses, err = d.network.LookupNetIP(ctx, "ip", host); err != nil {
		return nil, err
	}
	err = fmt.Errorf("%s has no address", host)
	dialled := false
	for _, ip := range addresses {
		var conn net.Conn
		if ip = ip.Unmap().WithZone(""); d.permits(ip) {
			if conn, err = d.network.DialContext(ctx, network, net.JoinHostPort(ip.String(), port)); err == nil {
				return conn, nil
			}
			dialled = true
		} else if !dialled {
			err = fmt.Errorf("%s is a loopback or link-local address; to allow it, list it in the mesh's defaultConfig.proxyMetadata.%s", ip, compile.AllowedKeyRanges)
		}
	}
	return nil, err
}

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
