//go:build linux

package node

import (
	"context"
	"fmt"
	"net/netip"
	"path/filepath"
	"slices"
	"time"

	"github.com/clewmesh/clew/internal/capture"
)

// probeRulesInterval is well below the 30 seconds for which a liveness probe may fail by default.
const probeRulesInterval = 2 * time.Second

func (ms *members) nodeNamespace() capture.Namespace {
	return capture.Namespace(filepath.Join(ms.Host.Proc, "1/ns/net"))
}

// passProbes brings the node's own rules up to date. A pod that an earlier agent may have captured keeps
// its place in them until it has been looked at.
func (ms *members) passProbes() error {
	targets := []netip.AddrPort{}
	add := func(p pod, addresses ...netip.Addr) {
		for _, address := range addresses {
			for _, port := range p.probePorts {
				targets = append(targets, netip.AddrPortFrom(address, port))
			}
		}
	}
	for _, name := range ms.pods.names("") {
		p, _ := ms.pods.get(name)
		if m := ms.all[name]; m != nil {
			add(p, m.vouchedAddresses(p)...)
		} else if wanted, obstacle := ms.enrolment.wants(p); wanted && obstacle == nil && ms.unseen[name] && p.address.IsValid() {
			add(p, p.address)
		}
	}
	if slices.SortFunc(targets, netip.AddrPort.Compare); ms.probed != nil && slices.Equal(targets, ms.probed) {
		return nil
	}
	if err := capture.PassProbes(ms.nodeNamespace(), targets); err != nil {
		return fmt.Errorf("letting the kubelet's probes in: %w", err)
	}
	ms.probed = targets
	return nil
}

// keepProbes writes the node's rules again when they are gone, as after a reload of its firewall, until ctx ends.
func (ms *members) keepProbes(ctx context.Context) {
	for sleep(ctx, probeRulesInterval); ctx.Err() == nil; sleep(ctx, probeRulesInterval) {
		if err := ms.restoreProbes(); err != nil {
			ms.Log.Warn("cannot restore the node's rules for probes", "error", err)
		}
	}
}

func (ms *members) restoreProbes() error {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	if len(ms.probed) == 0 {
		return nil
	}
	if present, err := capture.PassesProbes(ms.nodeNamespace()); present || err != nil {
		return err
	}
	ms.Log.Warn("the node's rules for probes were removed; writing them again")
	return capture.PassProbes(ms.nodeNamespace(), ms.probed)
}
