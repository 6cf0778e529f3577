// Package discovery carries the plan from the control plane to proxies, as delta xDS.
//
// A client subscribes to workloads by name, and gets every layer in their views. Each response is
// one whole change, so a route never arrives before the destination that it names. A client that
// reconnects gives one digest for each shard that it holds, and gets only the shards that differ.
//
// A proxyless workload's gRPC gets the standard types in place of that, as state-of-the-world xDS.
package discovery

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	xds "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"

	"github.com/clewmesh/clew/internal/plan"
)

const (
	typeURL = "type.googleapis.com/clew.plan.v1.Resource"
	// maxMessage bounds a response, which may hold a whole mesh.
	maxMessage = 256 << 20
	// shardMark stands where a key would. No key starts with it.
	shardMark = "#"
)

// Each end pings a connection that has been silent for PingInterval, and gives it up after PingTimeout.
// Otherwise a peer that vanished would pass for one with nothing to say.
const (
	PingInterval = 20 * time.Second
	PingTimeout  = 10 * time.Second
)

func shardName(shard plan.Shard) string {
	return plan.Name{Layer: shard.Layer, Key: plan.Key(shardMark + strconv.Itoa(int(shard.Index)))}.String()
}

func parseShard(text string) (plan.Shard, bool) {
	name, _ := plan.ParseName(text)
	digits, marked := strings.CutPrefix(string(name.Key), shardMark)
	index, err := strconv.ParseUint(digits, 10, 8)
	return plan.Shard{Layer: name.Layer, Index: uint8(index)}, marked && err == nil
}

func versionText(version plan.Version) string { return strconv.FormatUint(uint64(version), 36) }

func decodeChange(response *xds.DeltaDiscoveryResponse) (change plan.Change, err error) {
	for _, text := range response.RemovedResources {
		if shard, ok := parseShard(text); ok {
			change.Clear = append(change.Clear, shard)
		} else if name, ok := plan.ParseName(text); ok {
			change.Remove = append(change.Remove, name)
		} else {
			change.Drop = append(change.Drop, plan.Layer(text))
		}
	}
	for _, resource := range response.Resources {
		name, ok := plan.ParseName(resource.Name)
		if !ok {
			return plan.Change{}, fmt.Errorf("%q is not the name of a resource", resource.Name)
		}
		change.Put = append(change.Put, plan.NewEntry(name, resource.Resource.GetValue()))
	}
	return change, nil
}

func digests(set plan.Set) map[string]string {
	held := map[string]string{}
	for layer := range set.Layers() {
		for shard := range set.Shards(layer) {
			held[shardName(shard)] = versionText(set.Digest(shard))
		}
	}
	return held
}
