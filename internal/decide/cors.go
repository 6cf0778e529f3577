package decide

import (
	"cmp"
	"slices"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/message"
)

const statusOK = 200

type corsPolicy struct {
	*planv1.Cors
	origins []stringMatch
}

func newCORSPolicy(cors *planv1.Cors) *corsPolicy {
	if cors == nil {
		return nil
	}
	policy := &corsPolicy{Cors: cors}
	for _, origin := range cors.Origins {
		policy.origins = append(policy.origins, newStringMatch(origin))
	}
	return policy
}

// allows takes a match of "*" for one of every origin, as Envoy does.
func (p *corsPolicy) allows(origin string) bool {
	return slices.ContainsFunc(p.origins, func(m stringMatch) bool { return m.matches("*") || m.matches(origin) })
}

// apply answers a preflight, or notes what the response to another request must say. It never refuses:
// it is the browser that withholds a response which gives no permission.
func (p *corsPolicy) apply(d *Decision, r *message.Request, trace *Trace) {
	origin, _ := r.Header.Get("origin")
	if origin == "" {
		return
	}
	method, _ := r.Header.Get("access-control-request-method")
	preflight, allowed := isCORSPreflight(r), p.allows(origin)
	if preflight && (allowed || p.AnswerUnmatched) {
		d.Outcome, d.Status, d.Refusal, d.Targets, d.Mirrors = Respond, statusOK, Refusal{}, nil, nil
	}
	if !allowed {
		trace.Add(p.Origin, "CORS does not allow the origin %q, so the response gives it no permission", origin)
		return
	}
	permit := func(name, value string) {
		if value != "" {
			d.permission.Add("access-control-"+name, value)
		}
	}
	permit("allow-origin", origin)
	if p.Credentials {
		permit("allow-credentials", "true")
	}
	if permit("expose-headers", p.ExposeHeaders); !preflight {
		trace.Add(p.Origin, "CORS allows the origin %q", origin)
		return
	}
	// A browser that sends credentials takes "*" for a name, so what was asked for is said instead.
	methods, headers := p.Methods, p.Headers
	if methods == "*" {
		methods = method
	}
	if asked, _ := r.Header.Get("access-control-request-headers"); headers == "*" {
		headers = cmp.Or(asked, headers)
	}
	permit("allow-methods", methods)
	permit("allow-headers", headers)
	permit("max-age", p.MaxAge)
	trace.Add(p.Origin, "CORS allows the origin %q, and the proxy answers this preflight", origin)
}

func isCORSPreflight(r *message.Request) bool {
	if r.Method != "OPTIONS" {
		return false
	}
	origin, _ := r.Header.Get("origin")
	method, _ := r.Header.Get("access-control-request-method")
	return origin != "" && method != ""
}
