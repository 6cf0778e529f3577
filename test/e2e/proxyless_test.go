//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/clewmesh/clew/internal/meshtest/grpcapp"
	"github.com/clewmesh/clew/internal/status"
	"github.com/clewmesh/clew/test/e2e/remote"
)

func proxylessWorkload(name, app, container string) workload {
	return workload{
		name: name, app: app, labels: "version: " + name, annotations: "inject.istio.io/templates: grpc-agent",
		container: entries(readiness, "securityContext: {runAsUser: 1000}", container),
	}
}

func TestProxyless(t *testing.T) {
	n := inSharedMesh(t)
	// This one's own bootstrap has no certificates, so its gRPC must reject mutual TLS.
	const noCertificates = `env: [{name: GRPC_XDS_BOOTSTRAP, value: ""}, {name: GRPC_XDS_BOOTSTRAP_CONFIG, value: ` +
		`'{"xds_servers": [{"server_uri": "unix:///etc/istio/proxy/XDS", "channel_creds": [{"type": "insecure"}]}], "node": {"id": "own"}}'}]`
	n.apply(fmt.Sprintf("{apiVersion: v1, kind: Service, metadata: {name: rpc}, spec: {selector: {app: api}, ports: [{name: grpc, port: 7000, targetPort: %d}]}}", remote.XDSPort))
	n.deploy(proxylessWorkload("v1", "api", "args: [-xds]"), proxylessWorkload("v2", "api", "args: [-xds]"),
		proxylessWorkload("client", "", ""), proxylessWorkload("stubborn", "", noCertificates))
	client, stubborn := n.pod("client"), n.pod("stubborn")
	call := func(from pod) grpcapp.Result {
		return ask[grpcapp.Result](from, remote.GRPCPath, grpcapp.Call{Target: "xds:///rpc:7000", Method: "/shop.Till/Ring"})
	}
	settles := func(server string, code codes.Code, caller string) {
		t.Helper()
		eventually(t, func() error {
			for range 20 {
				if got := call(client); got.Code != code || !strings.HasPrefix(got.Server, server) || got.Caller != caller {
					return fmt.Errorf("got %+v, want %s from %q for %q", got, code, server, caller)
				}
			}
			return nil
		})
	}
	weights := func(v1, v2 int, more string) string {
		return resource("VirtualService", "rpc", fmt.Sprintf(
			"hosts: [rpc], http: [{%sroute: [{destination: {host: rpc, subset: v1}, weight: %d}, {destination: {host: rpc, subset: v2}, weight: %d}]}]", more, v1, v2))
	}

	n.program(resource("DestinationRule", "rpc", "host: rpc, subsets: [{name: v1, labels: {version: v1}}, {name: v2, labels: {version: v2}}]"), weights(100, 0, ""))
	settles("v1-", codes.OK, "")
	n.program(weights(0, 100, "rewrite: {authority: other}, "))
	settles("v2-", codes.OK, "")
	wantParts(t, n.kubectl("get", "virtualservice", "rpc", "-o", "jsonpath={.status.conditions}"), "GRPCUnsupported", "does not act on rewrites")
	if got := call(stubborn); got.Code != codes.OK {
		t.Errorf("in plain text, a client with no certificates gets %+v", got)
	}

	n.apply(strict)
	settles("v2-", codes.OK, n.identity("client"))
	eventually(t, func() error {
		proxies := decode[status.Listing](t, clew(t, "status", "-n", n.name, "-o", "json")).Proxies
		wrong := func(p status.Proxy) bool {
			rejects := p.State == status.Rejecting && strings.Contains(p.Message, "gRPC rejects a Cluster")
			return p.Role != status.Proxyless || rejects != strings.HasSuffix(string(p.Name), stubborn.Name)
		}
		return unless(len(proxies) == 4 && !slices.ContainsFunc(proxies, wrong), "clew status says %+v", proxies)
	})

	n.apply(resource("AuthorizationPolicy", "deny", fmt.Sprintf("action: DENY, rules: [{from: [{source: {serviceAccounts: [%s/client]}}]}]", n.name)))
	settles("", codes.PermissionDenied, "")
	wantParts(t, clew(t, "explain", "--from", n.name+"/client", "http://rpc:7000/shop.Till/Ring"), "is proxyless", "refuses it")
}
