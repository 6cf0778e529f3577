package check

import (
	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/compile"
	"github.com/clewmesh/clew/internal/config"
)

// post is a place where policies are enforced together: a workload's proxy, or a waypoint for one service or pod.
type post struct {
	// name completes the likes of "nobody is let into".
	name     string
	policies []*planv1.Policy
	tokens   []*planv1.TokenRule
}

// checkWaypoints adds a post for each service and pod that has a waypoint.
func (c *checker) checkWaypoints() {
	for _, object := range accepted[config.Object](c) {
		ref := object.Metadata().Ref
		if ref.Kind != config.KindService && ref.Kind != config.KindServiceEntry {
			continue
		}
		for _, host := range c.HostsOf(ref) {
			if p := c.addWaypoint(string(host), c.Waypoint(ref.Namespace, host)); p != nil {
				c.checkClosedPorts(p, atWaypoint(c.Service(ref.Namespace, host).GetPorts()))
			}
		}
	}
	for _, p := range c.proxies {
		if waypoint := c.addWaypoint(string(compile.OwnerID(p.Workload)), c.PodWaypoint(p.Workload)); waypoint != nil {
			c.checkClosedPorts(waypoint, c.inboundPorts(p))
		}
	}
}

// addWaypoint returns nil for none.
func (c *checker) addWaypoint(before string, waypoint *planv1.Waypoint) *post {
	if waypoint == nil {
		return nil
	}
	p := &post{before + " by its waypoint", waypoint.Policies, waypoint.Tokens}
	c.posts = append(c.posts, p)
	return p
}

// atWaypoint returns a service's ports as its waypoint has them. Every caller there has an identity.
func atWaypoint(ports []*planv1.HostPort) (seen []*planv1.InboundPort) {
	for _, port := range ports {
		seen = append(seen, &planv1.InboundPort{Number: port.Number, Protocol: port.Protocol, Mode: planv1.InboundPort_STRICT})
	}
	return seen
}
