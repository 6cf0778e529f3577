package proxy

import (
	"fmt"
	"math/rand/v2"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/message"
	"github.com/clewmesh/clew/internal/proxy/balance"
)

// hashKey notes what the destination hashes, if anything and if the request has it.
func (c *chooser) hashKey() {
	var key string
	balancing, r := c.cluster.Policy.GetBalancing(), c.request
	switch {
	case balancing.GetSourceAddress():
		key, c.want.Keyed = c.session.hop.Source.Unmap().String(), true
	case r == nil || c.cluster.KeepsAddress:
	case balancing.GetHeader() != "":
		key, c.want.Keyed = r.Value(balancing.GetHeader())
	case balancing.GetQuery() != "":
		key, c.want.Keyed = r.QueryValue(balancing.GetQuery())
	case balancing.GetCookie() != nil:
		key, c.setCookie = affinityCookie(r.Header, balancing.GetCookie())
		c.want.Keyed = key != ""
	}
	if c.want.Keyed {
		c.want.Hash = balance.Hash(key)
	}
}

// affinityCookie returns the value of a request's cookie, or "". If it has made that, it also returns
// the Set-Cookie header for it.
func affinityCookie(header message.Header, cookie *planv1.AffinityCookie) (value, set string) {
	for name, value := range header.Cookies() {
		if name == cookie.Name && value != "" {
			return value, ""
		}
	}
	if !cookie.Make {
		return "", ""
	}
	value = fmt.Sprintf("%016x", rand.Uint64())
	return value, cookie.Name + `="` + value + `"` + cookie.Attributes
}
