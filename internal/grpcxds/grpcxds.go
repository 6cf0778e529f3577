// Package grpcxds translates the plan into the listeners, routes, clusters and endpoints that gRPC's
// own xDS client reads. It chooses nothing: it asks package decide, which for a proxyless workload sees
// only what gRPC can follow.
package grpcxds

import (
	"fmt"
	"net/netip"
	"strconv"
	"strings"

	core "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/clewmesh/clew/internal/bootstrap"
	"github.com/clewmesh/clew/internal/decide"
	"github.com/clewmesh/clew/internal/discovery"
	"github.com/clewmesh/clew/internal/plan"
)

// Addresses says how the plan's addresses appear to apps that are not at them, as under clew up.
type Addresses interface {
	// Reach returns what a workload's app must dial for an endpoint, whose host may be a name.
	Reach(from plan.WorkloadID, host string, port uint16) (netip.AddrPort, error)
	// PodPort returns the port of its pod that a workload's app serves by listening on another.
	PodPort(of plan.WorkloadID, listening uint16) uint16
}

// Translator is safe for concurrent use. The zero value suits a cluster.
type Translator struct {
	// Addresses is nil where they are real.
	Addresses Addresses
}

// Translate is a [discovery.Translate].
func (tr Translator) Translate(set plan.Set, id plan.WorkloadID, subjects []discovery.Subject) (discovery.Translation, error) {
	out := discovery.Translation{Resources: map[discovery.Subject][]byte{}, Read: map[plan.Key]bool{plan.WorkloadKey: true}}
	t := &translation{engine: decide.New(set, id), addresses: tr.Addresses}
	if t.engine == nil || !t.engine.IsProxyless() {
		return out, fmt.Errorf("%s is not a proxyless workload", id)
	}
	t.engine.Watch(func(key plan.Key) { out.Read[key] = true })
	for _, subject := range subjects {
		if resource := t.resource(subject); resource.ProtoReflect().IsValid() {
			out.Resources[subject] = t.pack(resource).Value
		}
	}
	return out, t.err
}

// translation is the work for one workload, by one version of the plan.
type translation struct {
	engine    *decide.Engine
	addresses Addresses
	err       error
}

// resource returns a nil pointer for one that does not exist.
func (t *translation) resource(subject discovery.Subject) proto.Message {
	switch name := subject.Name; subject.Type {
	case discovery.Routes:
		return t.routes(name)
	case discovery.Clusters:
		return t.cluster(name)
	case discovery.Endpoints:
		return t.endpoints(name)
	default:
		if address, isServers := strings.CutPrefix(name, bootstrap.ServerListenerPrefix); isServers {
			return t.serverListener(name, address)
		}
		return t.clientListener(name)
	}
}

// pack gives equal bytes for equal messages. A server drains its connections whenever those of its listener change.
func (t *translation) pack(message proto.Message) *anypb.Any {
	packed := new(anypb.Any)
	if err := anypb.MarshalFrom(packed, message, proto.MarshalOptions{Deterministic: true}); err != nil {
		t.err = fmt.Errorf("encoding xDS: %w", err)
	}
	return packed
}

func sameStream() *core.ConfigSource {
	return &core.ConfigSource{ResourceApiVersion: core.ApiVersion_V3, ConfigSourceSpecifier: &core.ConfigSource_Ads{Ads: &core.AggregatedConfigSource{}}}
}

func socketAddress(host string, port uint16) *core.Address {
	return &core.Address{Address: &core.Address_SocketAddress{SocketAddress: &core.SocketAddress{
		Address: host, PortSpecifier: &core.SocketAddress_PortValue{PortValue: uint32(port)},
	}}}
}

func parsePort(text string) (uint16, bool) {
	port, err := strconv.ParseUint(text, 10, 16)
	return uint16(port), err == nil && port != 0
}
