package compile

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"
	"time"

	networking "istio.io/api/networking/v1alpha3"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/decide"
	"github.com/clewmesh/clew/internal/hostname"
)

func TestHostsThatWantOneAddressGetTwo(t *testing.T) {
	// Two names whose first candidates are the same.
	var older, newer string
	for seen := map[netip.Addr]string{}; older == ""; {
		newer = fmt.Sprintf("h%d.example", len(seen))
		first := slices.Collect(candidateAddresses(hostname.Name(newer)))[0]
		older, seen[first] = seen[first], newer
	}
	entry := func(host string, created int64) *config.ServiceEntry {
		return &config.ServiceEntry{
			Meta: config.Meta{Ref: config.Ref{Kind: config.KindServiceEntry, Namespace: "shop", Name: host}, Created: time.Unix(created, 0)},
			Spec: &networking.ServiceEntry{Hosts: []string{host}, Resolution: networking.ServiceEntry_DNS, Ports: []*networking.ServicePort{{Number: 90, Name: "tcp", Protocol: "TCP"}}},
		}
	}
	// addresses puts the entries in one by one, as a replica would hear of them.
	addresses := func(entries ...*config.ServiceEntry) (ofOlder, ofNewer string) {
		c := New()
		c.Put(&config.Workload{Meta: config.Meta{Ref: config.Ref{Kind: config.KindPod, Namespace: "shop", Name: "web"}}, Spec: &config.WorkloadSpec{Proxy: config.SidecarProxy, ServiceAccount: "web"}})
		c.Want("shop/web")
		for _, e := range entries {
			c.Put(e)
			out, err := c.Commit()
			if err != nil {
				t.Fatal(err)
			}
			a, _ := decide.New(out.Plan, "shop/web").Lookup(older)
			b, _ := decide.New(out.Plan, "shop/web").Lookup(newer)
			ofOlder, ofNewer = fmt.Sprint(a), fmt.Sprint(b)
		}
		return ofOlder, ofNewer
	}
	alone, _ := addresses(entry(older, 1))
	a, b := addresses(entry(older, 1), entry(newer, 2))
	if a != alone || a == b || b == "[]" {
		t.Errorf("the older has %s alone, and then %s beside %s", alone, a, b)
	}
	if otherA, otherB := addresses(entry(newer, 2), entry(older, 1)); otherA != a || otherB != b {
		t.Errorf("in the other order they get %s and %s, not %s and %s", otherA, otherB, a, b)
	}
	declined := entry(older, 1)
	declined.Labels = map[string]string{"networking.istio.io/enable-autoallocate-ip": "false"}
	if got, _ := addresses(declined); got != "[]" {
		t.Errorf("one that declines gets %s", got)
	}
}
