package crds

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime"
)

// Chance seldom lands on a limit, so each is tried: at it, and one beyond.
func TestClewHasTheLimitsOfTheCRDs(t *testing.T) {
	t.Parallel()
	server, tried := currentRelease(t), 0
	for _, manifest := range readManifests(t, "testdata") {
		for _, p := range placesOf(manifest, server.experimental[typeOf(manifest)]().schema) {
			for _, edge := range edgesOf(p) {
				p.replace(edge)
				agree(t, server, manifest)
				tried++
			}
			p.replace(p.value)
		}
	}
	if t.Logf("%d values are tried", tried); tried == 0 {
		t.Fail()
	}
}

func edgesOf(p place) (edges []any) {
	limits := p.schema.ValueValidation
	if limits == nil {
		return nil
	}
	for beyond := range int64(2) {
		switch value := runtime.DeepCopyJSONValue(p.value).(type) {
		case string:
			if limits.MaxLength != nil {
				edges = append(edges, value+strings.Repeat("a", int(*limits.MaxLength+beyond)-len(value)))
			}
		case []any:
			if limits.MaxItems != nil {
				for len(value) < int(*limits.MaxItems+beyond) {
					value = append(value, renamed(value[0], len(value)))
				}
				edges = append(edges, value)
			}
		case object:
			if limits.MaxProperties != nil {
				for len(value) < int(*limits.MaxProperties+beyond) {
					value[fmt.Sprint("k", len(value))] = "v"
				}
				edges = append(edges, value)
			}
		case int64:
			if limits.Minimum != nil {
				edges = append(edges, int64(*limits.Minimum)-beyond)
			}
			if limits.Maximum != nil {
				edges = append(edges, int64(*limits.Maximum)+beyond)
			}
		}
	}
	return edges
}
