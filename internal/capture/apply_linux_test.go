package capture

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/clewmesh/clew/internal/bootstrap"
	"github.com/clewmesh/clew/internal/meshtest/netnstest"
)

func TestRulesThatTheKernelCannotTakeAreExplainedAndLeaveTheOldOnes(t *testing.T) {
	k, err := open(Namespace(netnstest.NewPod(t, netip.MustParseAddr("10.1.0.2")).Path()))
	if err != nil {
		t.Fatal(err)
	}
	defer k.close()
	old := newRuleset(ipv4, bootstrap.Capture{AllInbound: true})
	if err := k.install(old); err != nil {
		t.Fatal(err)
	}
	// The kernel has the same answer for a chain that it lacks as for a module.
	next := newRuleset(ipv4, bootstrap.Capture{})
	next.chains[0].add(goTo(chain{name: "missing"}))
	if err := k.install(next); err == nil || !strings.Contains(err.Error(), "needs a kernel with nftables") {
		t.Error(err)
	}
	if !sealOf([]ruleset{old}).isSet(k.nftables) {
		t.Error("the old rules are gone")
	}
}
