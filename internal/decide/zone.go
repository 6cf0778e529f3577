package decide

import (
	"math"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
)

// favourOwnZone splits the nearest endpoints by zone. A caller sends to its own zone as much as that can
// take if all its fellows do likewise, and the rest to the zones that have room to spare.
func (c *Cluster) favourOwnZone() {
	here, nearest := c.caller.Client.GetPlace(), math.MaxInt
	for _, e := range c.Endpoints {
		nearest = min(nearest, e.Tier.Rank)
	}
	var servers, callers zoneCounts
	for _, e := range c.Endpoints {
		if e.Tier.Rank == nearest {
			servers.add(e.Place, here)
		}
	}
	for _, fellow := range c.fellows.GetEndpoints() {
		callers.add(fellow.Place, here)
	}
	own := here.GetZone()
	if servers.total == 0 || servers.total < float64(c.Localities.ZoneAwareFrom) || callers.share(own) == 0 {
		return
	}
	kept := min(1, servers.share(own)/callers.share(own))
	spare := func(zone string) float64 { return max(0, servers.share(zone)-callers.share(zone)) }
	var allSpare float64
	for zone := range servers.byZone {
		allSpare += spare(zone)
	}
	for i := range c.Endpoints {
		e := &c.Endpoints[i]
		if e.Tier.Rank != nearest {
			continue
		}
		zone, share := e.Place.GetZone(), 0.0
		if zone == own {
			share = kept
		} else if allSpare > 0 {
			share = (1 - kept) * spare(zone) / allSpare
		}
		if e.Tier.Percent = uint32(math.Round(100 * share)); e.Tier.Percent > 0 {
			e.Tier.Locality = here.GetRegion() + "/" + zone
		} else {
			e.Tier.Rank += sameRegion
		}
	}
}

// zoneCounts counts the workloads in each zone of the caller's region.
type zoneCounts struct {
	byZone map[string]float64
	total  float64
}

func (z *zoneCounts) add(place, caller *planv1.Place) {
	if place.GetRegion() != caller.GetRegion() {
		return
	}
	if z.byZone == nil {
		z.byZone = map[string]float64{}
	}
	z.byZone[place.GetZone()]++
	z.total++
}

func (z *zoneCounts) share(zone string) float64 { return z.byZone[zone] / max(z.total, 1) }
