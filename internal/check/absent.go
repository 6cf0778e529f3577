package check

import (
	"fmt"
	"slices"

	"github.com/clewmesh/clew/internal/config"
)

// inventory says which kinds of things were given at all.
type inventory struct {
	// services has the names of those in each namespace.
	services map[string][]string
	// accounts has those of the workloads in each namespace.
	accounts       map[string]map[string]bool
	hasGatewayPods bool
	// kinds has a nameless reference for each kind that there is, with each of its namespaces and with none.
	kinds map[config.Ref]bool
}

func newInventory(given config.Set) inventory {
	in := inventory{services: map[string][]string{}, accounts: map[string]map[string]bool{}, kinds: map[config.Ref]bool{}}
	runs := func(namespace, account string) {
		if in.accounts[namespace] == nil {
			in.accounts[namespace] = map[string]bool{}
		}
		in.accounts[namespace][account] = true
	}
	for ref, object := range given {
		in.kinds[config.Ref{Kind: ref.Kind}], in.kinds[config.Ref{Kind: ref.Kind, Namespace: ref.Namespace}] = true, true
		switch o := object.(type) {
		case *config.Service:
			in.services[o.Namespace] = append(in.services[o.Namespace], o.Name)
		case *config.Workload:
			runs(o.Namespace, o.Spec.ServiceAccount)
			in.hasGatewayPods = in.hasGatewayPods || o.Spec.Proxy == config.GatewayProxy
		case *config.WorkloadEntry:
			runs(o.Namespace, o.Spec.ServiceAccount)
		}
	}
	for _, names := range in.services {
		slices.Sort(names)
	}
	return in
}

func (in inventory) has(kind config.Kind) bool { return in.kinds[config.Ref{Kind: kind}] }

// lacking returns what the files have none of, if that may be why an object is not among them, or "".
func (in inventory) lacking(missing config.Ref) string {
	switch plural := string(missing.Kind.Written()) + "s"; {
	case missing.Kind == config.KindNamespace:
		return "Namespace " + missing.Name
	case missing.Kind == config.KindAPIGateway && !in.has(missing.Kind) && in.has(config.KindGateway):
		return "Gateways of Gateway API's"
	case !in.has(missing.Kind):
		return plural
	case !in.kinds[config.Ref{Kind: missing.Kind, Namespace: missing.Namespace}]:
		return plural + " in the namespace " + missing.Namespace
	}
	return ""
}

// absence stands for all findings that come of one kind of thing not being among the files.
type absence struct {
	first config.Finding
	all   map[place]bool
}

// absent tells of a finding only if it is the first to come of what the files lack, such as "Secrets".
func (c *checker) absent(lacking string, f config.Finding) {
	if c.absences[lacking] == nil {
		c.absences[lacking] = &absence{f, map[place]bool{}}
	}
	c.absences[lacking].all[place{f.Object, f.Field}] = true
}

func (c *checker) tellOfAbsences() {
	for lacking, a := range c.absences {
		f := a.first
		if f.Message += "; the files have no " + lacking; len(a.all) > 1 {
			f.Message += fmt.Sprintf(", so only this one of %d such findings is listed", len(a.all))
		}
		f.Mend = "if they are defined elsewhere, check those files together with these"
		c.findings = append(c.findings, f)
	}
}
