package check

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/hostname"
	"github.com/clewmesh/clew/internal/plan"
	"github.com/clewmesh/clew/internal/suggest"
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

// adopt takes findings that the compiler has made.
func (c *checker) adopt(findings []config.Finding) {
	for _, f := range findings {
		if f.Mend == "" {
			f.Mend = usualMend(f.Reason)
		}
		switch namesSecret := f.Reason == config.SecretUnusable && strings.Contains(strings.ToLower(string(f.Field)), "credentialname"); {
		case f.Reason == config.Unsupported && c.IsForeign(f.Object):
		case namesSecret && c.cluster.IsObserved():
			// A cluster's Secrets are not read.
		case namesSecret && !c.inventory.has(config.KindSecret):
			// What follows from a missing Secret may not be so in the cluster.
			f.Message, _, _ = strings.Cut(f.Message, ";")
			c.absent("Secrets", f)
		default:
			c.findings = append(c.findings, f)
		}
	}
}

func usualMend(reason config.Reason) string {
	switch reason {
	case config.SecretUnusable:
		return "put a Secret with tls.crt and tls.key, or ca.crt for roots, in the namespace of the proxy's pods"
	case config.ProviderNotFound:
		return "name one of the extensionProviders in the mesh's settings, whose service exists"
	default:
		return ""
	}
}

func (c *checker) checkReferences() {
	var refs []config.Ref
	for _, vs := range accepted[*config.VirtualService](c) {
		refs = append(refs, vs.Ref)
	}
	for _, rule := range accepted[*config.DestinationRule](c) {
		refs = append(refs, rule.Ref)
	}
	for _, gateway := range accepted[*config.Gateway](c) {
		refs = append(refs, gateway.Ref)
	}
	for _, t := range accepted[*config.Telemetry](c) {
		refs = append(refs, t.Ref)
	}
	others := slices.DeleteFunc(slices.Clone(c.valid), func(o config.Object) bool {
		return !o.Metadata().Kind.IsGatewayAPIOrIngress() && !o.Metadata().Kind.Guards()
	})
	slices.SortFunc(others, config.OldestFirst)
	for _, object := range others {
		refs = append(refs, object.Metadata().Ref)
	}
	for _, ref := range append(refs, config.MeshRef()) {
		for _, reference := range c.References(ref) {
			if reference.Missing != (config.Ref{}) {
				c.tellOfMissing(reference.Finding, reference.Missing)
				continue
			}
			f := reference.Finding
			name, namespace, isService := splitServiceHost(reference.Undefined)
			switch {
			case c.told[topic{place{f.Object, f.Field}, f.Reason}]:
				continue // with its cause
			case c.cluster.IsObserved():
			case f.Reason == config.GatewayNotFound && !c.inventory.has(config.KindGateway):
				c.absent("Gateways", f)
				continue
			case f.Reason == config.ProviderNotFound && c.Mesh() == nil:
				c.absent("mesh settings", f)
				continue
			case len(c.inventory.services) == 0 && (isService || reference.Undefined.IsWildcard()):
				c.absent("Services", f)
				continue
			case isService && c.inventory.services[namespace] == nil:
				c.absent("Services in the namespace "+namespace, f)
				continue
			}
			if meant, ok := suggest.Closest(name, c.inventory.services[namespace]); ok && isService {
				f.Mend = fmt.Sprintf("did you mean the Service %q?", meant)
			}
			c.findings = append(c.findings, f)
		}
	}
}

// tellOfMissing takes a finding of which all that is wrong is that an object is not there.
func (c *checker) tellOfMissing(f config.Finding, missing config.Ref) {
	switch lacking := c.inventory.lacking(missing); {
	case c.cluster.Given[missing] != nil:
		c.report(place{f.Object, f.Field}, leftOut(f.Reason, missing, missing.String()))
	case c.cluster.IsObserved() && (missing.Kind == config.KindSecret || !c.inventory.has(missing.Kind) && missing.Kind == config.KindNamespace):
		// A cluster's Secrets are not read, and its Namespaces only by those who may.
	case !c.cluster.IsObserved() && lacking != "":
		c.absent(lacking, f)
	default:
		if meant, ok := suggest.Closest(missing.Name, c.inventory.services[missing.Namespace]); ok && missing.Kind == config.KindService {
			f.Mend = fmt.Sprintf("did you mean the Service %q?", meant)
		}
		c.findings = append(c.findings, f)
	}
}

// leftOut is for what seems to be missing, and is only invalid.
func leftOut(reason config.Reason, ref config.Ref, what string) problem {
	return problemf(reason, "%s is left out, since it is invalid", what).mendf("correct its errors").see(place{object: ref}.related("this is invalid"))
}

// splitServiceHost takes apart the full name of a Service.
func splitServiceHost(host hostname.Name) (name, namespace string, ok bool) {
	short, ok := strings.CutSuffix(string(host), config.ServiceSuffix)
	name, namespace, cut := strings.Cut(short, ".")
	return name, namespace, ok && cut && !strings.Contains(namespace, ".")
}

// unmatched tells of a selector that takes no workload.
func (c *checker) unmatched(where place, selector map[string]string, consequence string) {
	namespace := where.object.Namespace
	among := "in the namespace " + namespace
	if namespace == config.RootNamespace(c.Mesh()) && where.object.Kind.Guards() {
		among = "of the mesh"
	}
	p := problemf(config.SelectorUnmatched, "no workload %s has the labels %s, so %s", among, describeLabels(selector), consequence)
	switch {
	case c.cluster.IsObserved() || c.inventory.accounts[namespace] != nil:
		// A Service's pods come and go.
		c.report(where, p.mendf("%s", mendLabels(selector, labelsOf(c.Selected(namespace, nil)))).minorIf(c.cluster.IsObserved() && where.object.Kind == config.KindService))
	case len(c.inventory.accounts) == 0:
		c.absent("workloads", p.at(where))
	default:
		c.absent("workloads in the namespace "+namespace, p.at(where))
	}
}

func labelsOf(workloads []*config.Workload) (labels []map[string]string) {
	for _, w := range workloads {
		labels = append(labels, w.Spec.Labels)
	}
	return labels
}

func describeLabels(labels map[string]string) string {
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		pairs = append(pairs, key+"="+labels[key])
	}
	return strings.Join(pairs, ",")
}

// mendLabels looks for one value of a selector whose correction would have it take a candidate.
func mendLabels(selector map[string]string, candidates []map[string]string) string {
	for _, key := range slices.Sorted(maps.Keys(selector)) {
		rest := maps.Clone(selector)
		delete(rest, key)
		var values []string
		for _, labels := range candidates {
			if value, has := labels[key]; has && plan.Selects(rest, labels) {
				values = append(values, value)
			}
		}
		slices.Sort(values)
		if meant, ok := suggest.Closest(selector[key], slices.Compact(values)); ok {
			return fmt.Sprintf("did you mean %s: %s?", key, meant)
		}
	}
	return "use labels of the pod template, not those of the Deployment itself"
}
