package discovery

import (
	xds "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"
	grpcproto "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/clewmesh/clew/internal/plan"
)

// update is what one response does.
type update struct {
	plan.Change
	// whole are shards to put all of.
	whole []plan.Shard
}

// change returns all that it does, as a client will see it.
func (u update) change(set plan.Set) plan.Change {
	for _, shard := range u.whole {
		for entry := range set.Entries(shard) {
			u.Put = append(u.Put, entry)
		}
	}
	return u.Change
}

// encodedResponse is a DeltaDiscoveryResponse in pieces. Encoded messages that follow one another are one message,
// so a shard or an entry is encoded once, and any number of responses that are on their way share its bytes.
type encodedResponse mem.BufferSlice

// encode lists layers and shards to empty among the removed resources.
func (u update) encode(set plan.Set, nonce, version string) encodedResponse {
	own := &xds.DeltaDiscoveryResponse{TypeUrl: typeURL, Nonce: nonce, SystemVersionInfo: version}
	for _, layer := range u.Drop {
		own.RemovedResources = append(own.RemovedResources, string(layer))
	}
	for _, shard := range u.Clear {
		own.RemovedResources = append(own.RemovedResources, shardName(shard))
	}
	for _, name := range u.Remove {
		own.RemovedResources = append(own.RemovedResources, name.String())
	}
	pieces := append(make(encodedResponse, 0, 1+len(u.Put)+len(u.whole)), mem.SliceBuffer(marshal(own)))
	for _, entry := range u.Put {
		pieces = append(pieces, mem.SliceBuffer(entry.Wrapped(encodeEntries)))
	}
	for _, shard := range u.whole {
		pieces = append(pieces, mem.SliceBuffer(set.Encoded(shard, encodeEntries)))
	}
	return pieces
}

func encodeEntries(entries []*plan.Entry) []byte {
	var resources []*xds.Resource
	for _, entry := range entries {
		resources = append(resources, &xds.Resource{
			Name: entry.Name.String(), Version: versionText(entry.Version), Resource: &anypb.Any{TypeUrl: typeURL, Value: entry.Encoded},
		})
	}
	return marshal(&xds.DeltaDiscoveryResponse{Resources: resources})
}

func marshal(response *xds.DeltaDiscoveryResponse) []byte {
	encoded, _ := proto.Marshal(response) // it fails only for names that are not UTF-8, and compiling has encoded them all
	return encoded
}

// codec is gRPC's own, and lets an encodedResponse through as it is.
type codec struct{ encoding.CodecV2 }

func (c codec) Marshal(message any) (mem.BufferSlice, error) {
	if pieces, ok := message.(encodedResponse); ok {
		return mem.BufferSlice(pieces), nil
	}
	return c.CodecV2.Marshal(message)
}

// The windows are fixed, since gRPC would otherwise answer each small message with a ping to size them by.
const serverWindow, clientWindow = 256 << 10, 4 << 20

// ServerOptions are what the gRPC server of a [Server] must be made with. TLS has a buffer for reading already.
func ServerOptions() []grpc.ServerOption {
	return []grpc.ServerOption{
		grpc.ForceServerCodecV2(codec{encoding.GetCodecV2(grpcproto.Name)}), grpc.ReadBufferSize(0),
		grpc.StaticStreamWindowSize(serverWindow), grpc.StaticConnWindowSize(serverWindow),
	}
}

// DialOptions are those that suit the connection of a [Client].
func DialOptions() []grpc.DialOption {
	return []grpc.DialOption{grpc.WithReadBufferSize(0), grpc.WithStaticStreamWindowSize(clientWindow), grpc.WithStaticConnWindowSize(clientWindow)}
}
