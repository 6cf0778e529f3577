package status

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/clewmesh/clew/internal/config"
)

func TestFindingsBecomeConditions(t *testing.T) {
	invalid := config.Finding{Severity: config.Error, Reason: config.InvalidSpec, Field: "spec.hosts", Message: "is required"}
	field := config.Finding{Severity: config.Warning, Reason: config.Unsupported, Field: "spec.x", Message: "not acted on"}
	kind := config.Finding{Severity: config.Warning, Reason: config.Unsupported, Message: "not this kind"}
	missing := config.Finding{Severity: config.Warning, Reason: config.HostNotFound, Field: "spec.host", Message: "none"}
	for _, c := range []struct {
		findings []config.Finding
		want     string
	}{
		{nil, "True Accepted, True ResolvedRefs"},
		{[]config.Finding{field, invalid}, "False InvalidSpec, Unknown NotAccepted: spec.hosts: is required"},
		{[]config.Finding{kind}, "False Unsupported, Unknown NotAccepted: not this kind"},
		{[]config.Finding{missing, field}, "True Unsupported, False HostNotFound: spec.x: not acted on; spec.host: none"},
	} {
		accepted, resolved := judge(c.findings)
		got := fmt.Sprintf("%s %s, %s %s: %s; %s", accepted.Status, accepted.Reason, resolved.Status, resolved.Reason, accepted.Message, resolved.Message)
		if !strings.HasPrefix(got, c.want) {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}

func TestAConditionKeepsToKubernetesLimits(t *testing.T) {
	accepted, _ := judge([]config.Finding{{Severity: config.Error, Reason: config.Reason(strings.Repeat("R", 2000)), Message: strings.Repeat("é", 40000)}})
	if len(accepted.Reason) > 1024 || len(accepted.Message) > 32768 || len(accepted.Message) < 32000 || !utf8.ValidString(accepted.Message) {
		t.Errorf("the reason has %d bytes, and the message %d", len(accepted.Reason), len(accepted.Message))
	}
}

func TestMerging(t *testing.T) {
	const foreign = `{"type":"Health","extra":[1]}`
	well := allWell(ResolvedRefs, "fine")
	bad := func(reason config.Reason, message string) condition {
		return newCondition(ResolvedRefs, metav1.ConditionFalse, reason, message)
	}
	stored, start := []json.RawMessage{json.RawMessage(foreign)}, time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	for i, step := range []struct {
		wanted         condition
		generation     int64
		writes, worse  bool
		lastTransition int // the step at which
	}{
		{well, 1, true, false, 0},
		{well, 1, false, false, 0},
		{well, 2, true, false, 0},
		{bad(config.HostNotFound, "a"), 2, true, true, 3},
		{bad(config.HostNotFound, "b"), 2, true, false, 3},
		{bad(config.PortNotFound, "b"), 3, true, true, 3},
		{newCondition(ResolvedRefs, metav1.ConditionTrue, config.Unsupported, "better"), 4, true, false, 6},
		{well, 4, true, false, 6},
	} {
		merged, worse, err := merge(stored, []condition{step.wanted}, step.generation, start.Add(time.Duration(i)*time.Hour))
		if merged != nil {
			stored = merged
		}
		got, _ := find(stored, ResolvedRefs)
		if err != nil || (merged != nil) != step.writes || (len(worse) > 0) != step.worse || len(stored) != 2 || string(stored[0]) != foreign ||
			got.LastTransitionTime.Sub(start) != time.Duration(step.lastTransition)*time.Hour || int64(got.ObservedGeneration.IntVal) != step.generation {
			t.Fatalf("step %d: wrote %v, worse %v, error %v: %s", i, merged != nil, worse, err, stored)
		}
	}
}

// Istio's own controller writes a status back with its numbers as strings.
func TestAGenerationThatIsAStringIsNoChange(t *testing.T) {
	stored := []json.RawMessage{json.RawMessage(
		`{"type":"Programmed","status":"True","reason":"Programmed","message":"m","observedGeneration":"7","lastTransitionTime":"2030-01-01T00:00:00Z"}`)}
	if merged, _, _ := merge(stored, []condition{allWell(Programmed, "m")}, 7, time.Now()); merged != nil || !isProgrammed(stored, 7) || isProgrammed(stored, 8) {
		t.Errorf("%s", merged)
	}
}
