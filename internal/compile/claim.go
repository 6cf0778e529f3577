package compile

import (
	"net/netip"
	"slices"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/hostname"
	"github.com/clewmesh/clew/internal/memo"
)

// claim is a service's interest in one port of every address, or of some ranges.
type claim struct {
	rank         rank
	http, stream bool
	subnets      []string
}

func (o *offer) claims() map[uint32]claim {
	if o == nil || o.alias != "" {
		return nil
	}
	claims := map[uint32]claim{}
	for _, port := range o.ports {
		ranges := filter(port.addresses, func(p netip.Prefix) bool { return !p.IsSingleIP() })
		switch {
		case port.protocol == planv1.Protocol_PROTOCOL_HTTP:
			claims[port.number] = claim{rank: o.rank, http: true}
		case len(ranges) > 0 || len(port.addresses) == 0 && !port.byEndpoint:
			stream := claim{rank: o.rank, http: mayBeHTTP(port.protocol), stream: true}
			for _, subnet := range ranges {
				stream.subnets = append(stream.subnets, subnet.String())
			}
			claims[port.number] = stream
		}
	}
	return claims
}

// compileClaims gathers the claims of the hosts in a scope's own layer, by port, those to streams first.
func (c *Compiler) compileClaims(r *memo.Reader, s scope) map[uint32][]claim {
	streams, others := map[uint32][]claim{}, map[uint32][]claim{}
	for _, host := range c.reach.Get(r, s).hosts {
		for port, claim := range c.offer.Get(r, scoped[hostname.Name]{s, host}).claims() {
			if claim.stream {
				streams[port] = append(streams[port], claim)
			} else {
				others[port] = append(others[port], claim)
			}
		}
	}
	for port, claims := range others {
		streams[port] = append(streams[port], claims...)
	}
	return streams
}

// claimsOn returns the claims that a scope's callers see on a port. Those to HTTP alone all say the
// same, and most services make one, so the first of each layer stands for the rest.
func (c *Compiler) claimsOn(r *memo.Reader, s scope, port uint32) (claims []claim) {
	own := c.reach.Get(r, s).hosts
	for _, layer := range s.stack() {
		for _, claim := range c.claims.Get(r, layer)[port] {
			if _, overlaid := slices.BinarySearch(own, claim.rank.host); overlaid && layer != s {
				continue
			}
			if claims = append(claims, claim); !claim.stream {
				break
			}
		}
	}
	return claims
}

func (c *Compiler) compilePort(r *memo.Reader, s scope, number uint32) *planv1.Port {
	claims := c.claimsOn(r, s, number)
	if len(claims) == 0 {
		return nil
	}
	port := &planv1.Port{Http: slices.ContainsFunc(claims, func(c claim) bool { return c.http })}
	streams := filter(claims, func(c claim) bool { return c.stream })
	slices.SortFunc(streams, func(a, b claim) int { return a.rank.compare(b.rank) })
	for _, claim := range streams {
		port.Claims = append(port.Claims, &planv1.PortClaim{Host: string(claim.rank.host), Subnets: claim.subnets})
	}
	return port
}
