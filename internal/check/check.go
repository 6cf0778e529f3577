// Package check finds what is wrong with a configuration, or unlikely to be meant. It asks package
// compile what applies to whom, and compiles no more than that takes.
package check

import (
	"fmt"
	"slices"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/compile"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/hostname"
	"github.com/clewmesh/clew/internal/inspect"
	"github.com/clewmesh/clew/internal/predicate"
	"github.com/clewmesh/clew/internal/virtual"
)

// Run returns every finding about a mesh, in the order of [config.CompareFindings].
func Run(mesh *inspect.Mesh) ([]config.Finding, error) {
	if _, err := mesh.Compiler().Commit(); err != nil {
		return nil, err
	}
	var found []config.Finding
	mesh.Compiler().Inquire(func(q *compile.Inquiry) {
		c := newChecker(q, mesh.Cluster())
		c.adopt(mesh.Findings())
		// Each step may use what those before it have learnt.
		for _, step := range []func(){
			c.checkProxies, c.checkWaypoints, c.checkGateways, c.checkRoutes, c.checkAPIRoutes, c.checkUnboundRoutes, c.checkReferences, c.checkDestinationRules,
			c.checkServices, c.checkSidecars, c.checkAuthentications, c.checkPolicies, c.checkTLS, c.checkOutsideTLS, c.checkInjection,
			c.checkTelemetries, c.checkAutoscalers, c.checkJobs, c.tellOfAbsences,
		} {
			step()
		}
		found = c.findings
	})
	slices.SortFunc(found, config.CompareFindings)
	return slices.Compact(found), nil
}

// checker holds the state of one run.
type checker struct {
	*compile.Inquiry
	cluster *virtual.Cluster
	solver  predicate.Solver
	// givenUp has the objects for which a search was too hard. That takes seconds, so their regular
	// expressions are left alone from then on.
	givenUp map[config.Ref]bool
	// normalization is how the mesh's proxies treat paths.
	normalization planv1.Settings_PathNormalization

	// valid has the objects that were given and accepted, but for workloads.
	valid []config.Object
	// invalidRules has the DestinationRules that are left out, by their host.
	invalidRules map[hostname.Name][]*config.DestinationRule

	proxies  []*proxy
	posts    []*post
	proxyOf  map[config.Ref]*proxy
	gateways []gateway
	// usedSubsets has an entry, perhaps empty, for each host that a route sends to.
	usedSubsets map[hostname.Name][]string
	inventory   inventory

	findings []config.Finding
	told     map[topic]bool
	absences map[string]*absence
}

func newChecker(q *compile.Inquiry, cluster *virtual.Cluster) *checker {
	c := &checker{
		Inquiry: q, cluster: cluster, normalization: q.Settings().PathNormalization, inventory: newInventory(cluster.Given),
		givenUp: map[config.Ref]bool{}, invalidRules: map[hostname.Name][]*config.DestinationRule{},
		proxyOf: map[config.Ref]*proxy{}, usedSubsets: map[hostname.Name][]string{}, told: map[topic]bool{}, absences: map[string]*absence{},
	}
	for ref, object := range cluster.Given {
		if _, isWorkload := object.(*config.Workload); !isWorkload && q.Accepted(ref) {
			c.valid = append(c.valid, object)
		} else if rule, isRule := object.(*config.DestinationRule); isRule {
			host := config.FullHost(rule.Spec.GetHost(), rule.Namespace)
			c.invalidRules[host] = append(c.invalidRules[host], rule)
		}
	}
	return c
}

// accepted returns the valid objects of one type that were given, oldest first. It is not for workloads.
func accepted[O config.Object](c *checker) []O {
	var found []O
	for _, object := range c.valid {
		if o, ok := object.(O); ok {
			found = append(found, o)
		}
	}
	slices.SortFunc(found, config.OldestFirst)
	return found
}

// place is a field of an object.
type place struct {
	object config.Ref
	field  config.Path
}

func placeOf(origin *planv1.Origin) place {
	object, field := compile.Source(origin)
	return place{object, field}
}

func (p place) below(name string) place { return place{p.object, p.field.Field(name)} }

func (p place) related(note string) config.Related {
	return config.Related{Object: p.object, Field: p.field, Note: note}
}

// from names the place to the reader of a finding about some object.
func (p place) from(reader config.Ref) string {
	switch {
	case p.field == "":
		return p.object.String()
	case p.object == reader:
		return p.field.InSpec()
	}
	return p.field.InSpec() + " of " + p.object.String()
}

// problem is a finding but for its place. With no severity, it has its reason's.
type problem struct {
	reason        config.Reason
	severity      config.Severity
	message, mend string
	related       config.Related
}

func problemf(reason config.Reason, format string, args ...any) problem {
	return problem{reason: reason, message: fmt.Sprintf(format, args...)}
}

func (p problem) mendf(format string, args ...any) problem {
	p.mend = fmt.Sprintf(format, args...)
	return p
}

func (p problem) see(related config.Related) problem {
	p.related = related
	return p
}

// minorIf lowers a problem that may well be meant.
func (p problem) minorIf(minor bool) problem {
	if minor {
		p.severity = config.Info
	}
	return p
}

func (p problem) at(where place) config.Finding {
	if p.severity == "" {
		p.severity = p.reason.Severity()
	}
	return config.Finding{
		Severity: p.severity, Reason: p.reason, Object: where.object, Field: where.field, Message: p.message, Mend: p.mend, Related: p.related,
	}
}

// topic is what is told of once, however many workloads or ports it comes up for.
type topic struct {
	place
	reason config.Reason
}

func (c *checker) report(where place, p problem) {
	if t := (topic{where, p.reason}); !c.told[t] {
		c.told[t] = true
		c.findings = append(c.findings, p.at(where))
	}
}
