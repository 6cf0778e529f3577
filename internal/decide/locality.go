package decide

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
)

// Tier is a group of endpoints that stand alike to a caller. All have the zero Tier where places play no part.
type Tier struct {
	// Rank orders tiers for failover. The lowest takes the traffic while it is healthy.
	Rank int
	// Where tiers share a rank, each has a locality and a percentage of the rank's traffic.
	Locality string
	Percent  uint32
}

// How far an endpoint is from its caller.
const (
	sameSubzone = iota
	sameZone
	sameRegion
	nextRegion
	otherRegion
	distances
)

// tiering returns the function that gives each endpoint its tier, and reports whether it is to be used at all.
func (c *Cluster) tiering() func(*planv1.Endpoint) (Tier, bool) {
	client := c.caller.Client
	// With no setting anywhere, Istio prefers what is near.
	rule := cmp.Or(c.Policy.GetBalancing().GetLocalities(), client.GetLocalities(), &planv1.Localities{})
	distribution := slices.IndexFunc(rule.Distribute, func(d *planv1.Distribution) bool { return isWithin(client.GetPlace(), d.From) })
	switch {
	case rule.Disabled || c.KeepsAddress:
	case distribution >= 0:
		c.Localities = rule
		shares := rule.Distribute[distribution].To
		// A lone * sorts first, and is to take only what no other does.
		localities := slices.Sorted(maps.Keys(shares))
		slices.Reverse(localities)
		return func(e *planv1.Endpoint) (Tier, bool) {
			for _, locality := range localities {
				if isWithin(e.Place, locality) {
					return Tier{Locality: locality, Percent: shares[locality]}, true
				}
			}
			return Tier{}, false
		}
	case rule.ZoneAware || len(rule.Distribute) == 0 && c.Policy.GetOutliers() != nil:
		// Without outlier detection, nothing would tell when to fail over.
		c.Localities = rule
		return func(e *planv1.Endpoint) (Tier, bool) { return Tier{Rank: rank(rule, c.caller, e)}, true }
	}
	return func(*planv1.Endpoint) (Tier, bool) { return Tier{}, true }
}

func rank(rule *planv1.Localities, caller *planv1.Workload, e *planv1.Endpoint) (rank int) {
	here := caller.Client.GetPlace()
	for i, entry := range rule.Priority {
		key, want, isGiven := strings.Cut(entry, "=")
		if !isGiven {
			want, _ = placedLabel(caller.Labels, here, key)
		}
		if got, _ := placedLabel(e.Labels, e.Place, key); got != want {
			// Endpoints on other networks come last, but are still ordered by the other labels.
			if rank += (len(rule.Priority) - i) * distances; i > 0 || entry != networkLabel {
				break
			}
		}
	}
	if len(rule.Priority) > 0 && len(rule.Failover) == 0 && !rule.ZoneAware {
		return rank
	}
	switch next, hasNext := rule.Failover[here.GetRegion()]; {
	case e.Place.GetRegion() != here.GetRegion() && hasNext && e.Place.GetRegion() != next:
		return rank + otherRegion
	case e.Place.GetRegion() != here.GetRegion():
		return rank + nextRegion
	case rule.ZoneAware:
	case e.Place.GetZone() != here.GetZone():
		return rank + sameRegion
	case e.Place.GetSubzone() != here.GetSubzone():
		return rank + sameZone
	}
	return rank + sameSubzone
}

// isWithin reports whether a place lies in a locality such as "eu/west/*".
func isWithin(place *planv1.Place, locality string) bool {
	region, rest, _ := strings.Cut(locality, "/")
	zone, subzone, _ := strings.Cut(rest, "/")
	fits := func(part, want string) bool { return want == "*" || want == "" || want == part }
	return (region == "*" || region == place.GetRegion()) && fits(place.GetZone(), zone) && fits(place.GetSubzone(), subzone)
}

// Locality returns a place as "region/zone/subzone", or as much of that as it has.
func Locality(place *planv1.Place) string {
	return strings.TrimRight(place.GetRegion()+"/"+place.GetZone()+"/"+place.GetSubzone(), "/")
}

const networkLabel = "topology.istio.io/network"

// placedLabel returns a workload's label. As in Istio, its place counts as labels too.
func placedLabel(labels map[string]string, place *planv1.Place, key string) (value string, found bool) {
	switch key {
	case "topology.kubernetes.io/region":
		value = place.GetRegion()
	case "topology.kubernetes.io/zone":
		value = place.GetZone()
	case "topology.istio.io/subzone":
		value = place.GetSubzone()
	case "kubernetes.io/hostname":
		value = place.GetNode()
	case networkLabel:
		value = place.GetNetwork()
	}
	if value != "" {
		return value, true
	}
	value, found = labels[key]
	return value, found
}

func selectsPlaced(selector map[string]string, e *planv1.Endpoint) bool {
	for key, want := range selector {
		if got, found := placedLabel(e.Labels, e.Place, key); !found || got != want {
			return false
		}
	}
	return true
}
