package compile

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/hostname"
	"github.com/clewmesh/clew/internal/memo"
	"github.com/clewmesh/clew/internal/meshtest/configtest"
	"github.com/clewmesh/clew/internal/meshtest/meshgen"
	"github.com/clewmesh/clew/internal/plan"
	"github.com/clewmesh/clew/internal/virtual"
)

// apply compiles YAML for all of its pods, and for no others.
func apply(t *testing.T, c *Compiler, documents ...string) Output {
	t.Helper()
	cluster := virtual.New(configtest.Read(t, documents...).Objects)
	c.Replace(cluster.Objects)
	var pods []plan.WorkloadID
	for _, w := range cluster.Pods() {
		pods = append(pods, plan.NewWorkloadID(w.Namespace, w.Name))
	}
	c.WantOnly(pods)
	out, err := c.Commit()
	if err != nil {
		t.Fatal(err)
	}
	return out
}

func versions(set plan.Set) map[string]plan.Version {
	all := map[string]plan.Version{}
	for layer := range set.Layers() {
		for shard := range set.Shards(layer) {
			for entry := range set.Entries(shard) {
				all[entry.Name.String()] = entry.Version
			}
		}
	}
	return all
}

func TestCompilingChangeByChangeEqualsCompilingAfresh(t *testing.T) {
	for seed := range uint64(12) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			mesh, stepwise := meshgen.OfAnyKind(seed), New()
			var replayed plan.Set
			for step := range 25 {
				out, afresh := apply(t, stepwise, mesh.YAML()), New()
				want := versions(apply(t, afresh, mesh.YAML()).Plan)
				if replayed = replayed.Apply(out.Change); len(want) == 0 {
					t.Fatal("the plan is empty")
				}
				diff := cmp.Diff(want, versions(out.Plan)) + cmp.Diff(want, versions(replayed)) + cmp.Diff(afresh.Findings(), stepwise.Findings())
				if diff != "" {
					t.Fatalf("after %d steps (-afresh +stepwise):\n%s\n%s", step, diff, mesh.YAML())
				}
				for range 1 + step%3 {
					mesh.Change()
				}
			}
			if left := versions(apply(t, stepwise).Plan); len(left) > 0 {
				t.Errorf("with no configuration, the plan still holds %v", left)
			}
		})
	}
}

// A layer holds only the hosts that its reach names. Nothing that the scope sees may be missed that way.
func TestLayersHoldAllThatTheirScopeSees(t *testing.T) {
	for seed := range uint64(100) {
		mesh, c := meshgen.OfAnyKind(seed), New()
		set := apply(t, c, mesh.YAML()).Plan
		c.graph.Query(func(r *memo.Reader) {
			items := []item{{kind: portItem, port: 70}, {kind: portItem, port: 80}, {kind: portItem, port: 90}}
			scopes := map[scope]bool{}
			for _, host := range c.index.covered(r, "*") {
				items = append(items, item{kind: hostItem, host: host}, item{kind: destinationItem, host: host}, item{kind: endpointsItem, host: host})
			}
			for _, admitted := range c.objects {
				var addresses []netip.Addr
				switch o := admitted.indexed.(type) {
				case *config.Service:
					addresses = o.Spec.Addresses
				case *config.Workload:
					if addresses = []netip.Addr{o.Spec.IP()}; o.Spec.Proxy != config.NoProxy {
						scopes[scopeOf(o, c.sidecarOf(r, o))] = true
					}
				}
				for _, ip := range addresses {
					items = append(items, item{kind: addressItem, ip: ip})
				}
			}
			for s := range scopes {
				for _, i := range items {
					if got, want := lookUp(set, s, i), c.encoded.Get(r, scoped[item]{s, i}); !slices.Equal(got, want) {
						t.Fatalf("seed %d: %s through %s is %q, want %q\n%s", seed, i.planKey(), s.layer(), got, want, mesh.YAML())
					}
				}
				for _, host := range c.index.covered(r, "*") {
					for port, own := range c.offer.Get(r, scoped[hostname.Name]{s, host}).claims() {
						if !slices.ContainsFunc(c.claimsOn(r, s, port), func(seen claim) bool { return sameValue(seen, own) || !seen.stream && !own.stream }) {
							t.Fatalf("seed %d: %s lacks the claim of %s on port %d\n%s", seed, s.layer(), host, port, mesh.YAML())
						}
					}
				}
			}
		})
	}
}

func lookUp(set plan.Set, s scope, i item) []byte {
	for _, layer := range s.stack() {
		if entry := set.Get(plan.Name{Layer: layer.layer(), Key: i.planKey()}); entry != nil {
			return entry.Encoded
		}
	}
	return nil
}

func TestGeneratedMeshesAreValid(t *testing.T) {
	for seed := range uint64(50) {
		c := New()
		apply(t, c, meshgen.OfAnyKind(seed).YAML())
		// They route each other's hosts on purpose.
		if findings := slices.DeleteFunc(c.Findings(), func(f config.Finding) bool {
			return f.Reason == config.HostTakenOver || f.Reason == config.HostConflict
		}); len(findings) > 0 {
			t.Fatalf("seed %d: %v", seed, findings)
		}
	}
}
