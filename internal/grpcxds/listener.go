package grpcxds

import (
	"net"

	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	faultv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/fault/v3"
	routerv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/router/v3"
	managerv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	"google.golang.org/protobuf/proto"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/decide"
)

const (
	faultFilter  = "envoy.filters.http.fault"
	routerFilter = "envoy.filters.http.router"
)

func (t *translation) filter(name string, config proto.Message) *managerv3.HttpFilter {
	return &managerv3.HttpFilter{Name: name, ConfigType: &managerv3.HttpFilter_TypedConfig{TypedConfig: t.pack(config)}}
}

func splitAddress(address string) (host string, port uint16, ok bool) {
	host, digits, _ := net.SplitHostPort(address) // then there are no digits
	port, ok = parsePort(digits)
	return host, port, ok
}

// channel returns that of the target xds:///name, or nil.
func (t *translation) channel(name string) *decide.Channel {
	host, port, ok := splitAddress(name)
	if !ok {
		return nil
	}
	return t.engine.Channel(host, uint32(port), nil)
}

// clientListener only leads to the routes of the same name.
func (t *translation) clientListener(name string) *listenerv3.Listener {
	if t.channel(name) == nil {
		return nil
	}
	return &listenerv3.Listener{Name: name, ApiListener: &listenerv3.ApiListener{ApiListener: t.pack(&managerv3.HttpConnectionManager{
		RouteSpecifier: &managerv3.HttpConnectionManager_Rds{Rds: &managerv3.Rds{ConfigSource: sameStream(), RouteConfigName: name}},
		HttpFilters:    []*managerv3.HttpFilter{t.filter(faultFilter, &faultv3.HTTPFault{}), t.filter(routerFilter, &routerv3.Router{})},
	})}}
}

// serverListener exists for any port, so that a server can be ready before a Service leads to it.
func (t *translation) serverListener(name, address string) *listenerv3.Listener {
	host, listening, ok := splitAddress(address)
	if !ok || host == "" {
		return nil
	}
	port := listening
	if t.addresses != nil {
		port = t.addresses.PodPort(t.engine.ID(), listening)
	}
	serveAll := &routev3.Route{Match: anyPath(), Action: &routev3.Route_NonForwardingAction{NonForwardingAction: &routev3.NonForwardingAction{}}}
	manager := &managerv3.HttpConnectionManager{
		RouteSpecifier: &managerv3.HttpConnectionManager_RouteConfig{RouteConfig: routeConfiguration("inbound", serveAll)},
		HttpFilters:    append(t.guards(port), t.filter(routerFilter, &routerv3.Router{})),
	}
	chain := &listenerv3.FilterChain{Name: "inbound", Filters: []*listenerv3.Filter{
		{Name: "envoy.filters.network.http_connection_manager", ConfigType: &listenerv3.Filter_TypedConfig{TypedConfig: t.pack(manager)}},
	}}
	if t.engine.Inbound(port).GetMode() != planv1.InboundPort_DISABLE {
		chain.TransportSocket = t.serverTLS()
	}
	return &listenerv3.Listener{Name: name, Address: socketAddress(host, listening), FilterChains: []*listenerv3.FilterChain{chain}}
}
