package diff

import (
	"cmp"
	"slices"
	"strings"

	"github.com/clewmesh/clew/internal/compile"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/hostname"
	"github.com/clewmesh/clew/internal/inspect"
)

// causes returns the edits that a change comes from. Best are those on which the steps that differ rest.
func (c *comparison) causes(change *Change) []Edit {
	before, after := bearing(change.Old, change.Differences), bearing(change.New, change.Differences)
	var differing, cited []config.Ref
	for _, pair := range [][2][]inspect.Step{{before, after}, {after, before}} {
		for _, step := range pair[0] {
			cited = append(cited, step.Object)
			if !slices.ContainsFunc(pair[1], func(other inspect.Step) bool { return other.Text == step.Text && other.Object == step.Object }) {
				differing = append(differing, step.Object)
			}
		}
	}
	if change.Old != nil && change.New != nil && change.Old.Route != nil && change.New.Route != nil {
		// One Gateway in place of another has brought the request to a route all the same.
		differing = slices.DeleteFunc(differing, func(ref config.Ref) bool {
			return ref.Kind.Written() == config.KindGateway && c.edits[ref].How != Changed
		})
	}
	for _, suspects := range [][]config.Ref{differing, c.reliedOn(differing), cited, c.involved(change), c.inScope(change)} {
		var causes []Edit
		for _, ref := range suspects {
			if edit, differs := c.edits[ref]; differs && !slices.ContainsFunc(causes, func(e Edit) bool { return e.Ref() == ref }) {
				causes = append(causes, c.narrow(edit, change))
			}
		}
		if slices.SortFunc(causes, byObject); len(causes) > 0 {
			return causes
		}
	}
	return []Edit{}
}

// narrow points an edit at the rule of its object that decides a request, if the edit lies in another.
func (c *comparison) narrow(edit Edit, change *Change) Edit {
	if edit.How != Changed || change.New == nil {
		return edit
	}
	i := slices.IndexFunc(change.New.Rules, func(rule inspect.Rule) bool { return rule.Object == edit.Ref() })
	if i < 0 || change.Old == nil || strings.HasPrefix(string(edit.Field), string(change.New.Rules[i].Field)) {
		return edit
	}
	rule := change.New.Rules[i]
	// Where the rule is as it was, the request has come to it through an edit further up.
	if c.fields[rule.Object] == nil {
		c.fields[rule.Object], _ = fieldsBetween(c.old.Cluster().Given[rule.Object], c.new.Cluster().Given[rule.Object])
	}
	for _, field := range c.fields[rule.Object] {
		if strings.HasPrefix(string(field), string(rule.Field)) {
			edit.Field, edit.At = field, c.new.Cluster().Given.Position(rule.Object, field).String()
			break
		}
	}
	return edit
}

// reliedOn returns what the routes of Gateway API's among some objects need, and no step cites: the labels of
// their namespaces, their backends, and the grants for those.
func (c *comparison) reliedOn(objects []config.Ref) (refs []config.Ref) {
	granting := map[string]bool{}
	for _, mesh := range []*inspect.Mesh{c.old, c.new} {
		mesh.Compiler().Inquire(func(q *compile.Inquiry) {
			for _, ref := range objects {
				if route := q.Outline(ref); route != nil {
					refs = append(append(refs, route.Backends...), config.Ref{Kind: config.KindNamespace, Name: ref.Namespace})
					for _, backend := range route.Backends {
						granting[backend.Namespace] = granting[backend.Namespace] || backend.Namespace != ref.Namespace
					}
				}
			}
		})
	}
	for ref := range c.edits {
		if ref.Kind == config.KindReferenceGrant && granting[ref.Namespace] {
			refs = append(refs, ref)
		}
	}
	return refs
}

// bearing returns the steps that are taken where the differences arise.
func bearing(answer *inspect.Answer, differences []Difference) []inspect.Step {
	if answer == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(answer.Steps), func(step inspect.Step) bool {
		// These two are read by the caller, and decide on the TLS that a receiver sees.
		return !slices.ContainsFunc(differences, func(d Difference) bool {
			return d.subject.receiver == step.Receiver || step.Object.Kind == config.KindDestinationRule || step.Object.Kind == config.KindBackendTLSPolicy
		})
	})
}

// involved returns what takes part in a request, though no step may say so.
func (c *comparison) involved(change *Change) []config.Ref {
	refs := []config.Ref{config.MeshRef()}
	for side, mesh := range []*inspect.Mesh{c.old, c.new} {
		workloads, answer := slices.Clone(change.Callers), [2]*inspect.Answer{change.Old, change.New}[side]
		for _, d := range cmp.Or(answer, new(inspect.Answer)).Destinations {
			if service := mesh.Cluster().Service(hostname.Name(d.Host)); service != nil {
				refs = append(refs, service.Ref)
			}
			for _, r := range d.Workloads {
				workloads = append(workloads, r.Name)
			}
		}
		for _, id := range workloads {
			if w, err := mesh.Cluster().Workload(id); err == nil {
				refs = append(refs, w.Ref, config.Ref{Kind: config.KindNamespace, Name: w.Namespace})
			}
		}
	}
	return refs
}

// inScope returns the edits of those kinds that bind whole namespaces, in the ones that a request touches.
func (c *comparison) inScope(change *Change) (refs []config.Ref) {
	caller, _ := change.From.Split()
	for ref := range c.edits {
		binds := ref.Kind == config.KindSidecar || ref.Kind == config.KindPeerAuthentication || ref.Kind == config.KindDestinationRule || ref.Kind == config.KindServiceEntry
		if len(c.edits) == 1 || ref.Kind == config.KindGatewayClass || ref.Kind == config.KindIngressClass ||
			binds && (ref.Namespace == caller || ref.Namespace == config.SystemNamespace || strings.Contains(change.URL, "."+ref.Namespace+".")) {
			refs = append(refs, ref)
		}
	}
	return refs
}
