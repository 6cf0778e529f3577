package decide

import (
	"cmp"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/message"
)

// maxExpanded bounds what the operators of one set of edits make, since each may repeat a client's header.
const maxExpanded = 60 << 10

// EditRequest makes the request what the rule wants a target to get. Operators see the path and the
// authority before they are rewritten.
func (d *Decision) EditRequest(r *message.Request, target *Target) {
	if d.rule == nil {
		return
	}
	if d.rewritten != "" {
		r.Header.Set("x-envoy-original-path", r.Target)
	}
	if d.scene != nil {
		d.scene.request = r // an explanation edits a copy for each target
	}
	d.edit(&r.Header, d.rule.RequestHeaders, target.RequestHeaders)
	r.Target, r.RoutedAsGRPC = cmp.Or(d.rewritten, r.Target), d.IsGRPC()
	ofRule, ofTarget := d.rule.GetForward().RewriteAuthority, target.RewriteAuthority
	if ofTarget != "" && (ofRule == "" || len(d.Targets) > 1) {
		r.Authority = ofTarget
	} else if ofRule != "" {
		r.Authority = ofRule
	}
}

// EditResponse makes the response's header what the rule wants. target may be nil.
func (d *Decision) EditResponse(response *message.Response, target *Target) {
	var ofTarget *planv1.HeaderEdits
	if target != nil {
		ofTarget = target.ResponseHeaders
	}
	header := &response.Header
	for _, field := range d.Header {
		if field.Is("content-type") {
			header.Delete(field.Name)
		}
	}
	*header = append(append(*header, d.Header...), d.ResponseHeader...)
	if d.scene != nil {
		d.scene.response = response
	}
	d.edit(header, d.rule.GetResponseHeaders(), ofTarget)
	for _, field := range d.permission {
		header.Set(field.Name, field.Value)
	}
}

// edit applies both sets of edits. As in Istio, a lone target has the last word, and one of several does not.
func (d *Decision) edit(header *message.Header, ofRule, ofTarget *planv1.HeaderEdits) {
	order := [...]*planv1.HeaderEdits{ofRule, ofTarget}
	if len(d.Targets) > 1 {
		order[0], order[1] = ofTarget, ofRule
	}
	for _, edits := range order {
		if edits != nil {
			d.scene.apply(edits, header)
		}
	}
}

// apply makes one set of edits. s is nil if they have no operator. As in Envoy, all values are worked
// out before any is written, and an empty one changes nothing.
func (s *scene) apply(edits *planv1.HeaderEdits, header *message.Header) {
	for _, name := range edits.Remove {
		header.Delete(name)
	}
	type change struct {
		message.Field
		replaces bool
	}
	changes, room := make([]change, 0, 16), maxExpanded
	for i, fields := range [...][]*planv1.Header{edits.Set, edits.Add} {
		for _, field := range fields {
			value, fits := field.Value, true
			if len(field.Parts) > 0 {
				value, fits = s.expand(field.Parts, room)
				room -= len(value)
			}
			// A client that uses up the room must not thereby keep its own value.
			changes = append(changes, change{message.Field{Name: field.Name, Value: value}, i == 0 && (value != "" || !fits)})
		}
	}
	for _, c := range changes {
		if c.replaces {
			header.Delete(c.Name)
		}
		if c.Value != "" {
			header.Add(c.Name, c.Value)
		}
	}
}
