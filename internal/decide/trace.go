package decide

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
)

// Step is one piece of reasoning, and the configuration that it rests on, if any.
type Step struct {
	Text   string
	Origin *planv1.Origin
}

// Trace records the steps of decisions. Every method of [Engine] takes nil for none. Code that runs
// for each request tests for that first, because even unused arguments would be allocated.
type Trace struct {
	Steps []Step
	// Probe, if it is set, is recorded in place of the steps.
	Probe *Probe
}

// probe returns nil unless t has one.
func (t *Trace) probe() *Probe {
	if t == nil {
		return nil
	}
	return t.Probe
}

// Add records a step, unless t is nil.
func (t *Trace) Add(origin *planv1.Origin, format string, args ...any) {
	if t != nil && t.Probe == nil {
		t.Steps = append(t.Steps, Step{fmt.Sprintf(format, args...), origin})
	}
}

// Resource names the object that an origin is in, as "VirtualService shop/reviews".
func Resource(o *planv1.Origin) string {
	if o.GetName() == "" {
		return o.GetKind()
	}
	// Gateway API's Gateway has its group in its kind.
	return strings.TrimSuffix(o.Kind, ".gateway.networking.k8s.io") + " " + o.Namespace + "/" + o.Name
}

// Field names the part that an origin stands for, as "http[0]".
func Field(o *planv1.Origin) string { return strings.TrimPrefix(o.GetField(), "spec.") }

// partOf names a part, with its object if that is not the one being spoken of.
func partOf(part, whole *planv1.Origin) string {
	if Resource(part) == Resource(whole) {
		return Field(part)
	}
	return Field(part) + " of " + Resource(part)
}

// Labels returns a selector as kubectl takes it, such as "app=web,version=v1".
func Labels(labels map[string]string) string {
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		pairs = append(pairs, key+"="+labels[key])
	}
	return strings.Join(pairs, ",")
}
