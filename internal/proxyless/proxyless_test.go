package proxyless

import (
	"slices"
	"testing"

	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
)

// The gaps that a resource can bring about are cases of package check. These are what only a later plan could hold.
func TestWhatIsNotKnownFailsSafe(t *testing.T) {
	for _, c := range []struct {
		given, want string
		effect      Effect
	}{
		{`host {tables {http {matches {path {kind: 99}} forward {}}}}`, `host {tables {http {forward {}}}}`, Unmatched},
		{`host {tables {http {matches {headers {name: "a" match {kind: 99}}} forward {}}}}`, `host {tables {http {forward {}}}}`, Unmatched},
		{`destination {variants {subsets {ports {tls {mode: 99}}}}}`, `destination {variants {subsets {ports {tls {mode: REFUSE}}}}}`, Fails},
		{`workload {policies {action: 99}}`, `workload {policies {fails_closed: "a proxyless gRPC server cannot ask an authorizer"}}`, FailsClosed},
		{
			`workload {policies {rules {groups {alternatives {conditions {attribute: 99}}}}}}`,
			`workload {policies {rules {groups {alternatives {conditions {attribute: UNKNOWN}}}}}}`, FailsClosed,
		},
		{
			`workload {tokens {required: true}}`,
			`workload {policies {rules {} fails_closed: "a proxyless gRPC server cannot verify the token that is required"}}`, FailsClosed,
		},
	} {
		given, want := parse(t, c.given), parse(t, c.want)
		got, gaps := Reduce(given)
		if !proto.Equal(got, want) || !slices.EqualFunc(gaps, []Effect{c.effect}, func(g Gap, e Effect) bool { return g.Effect == e }) {
			t.Errorf("%s becomes %v with the gaps %v", c.given, got, gaps)
		}
		if !proto.Equal(given, parse(t, c.given)) {
			t.Errorf("%s was changed in place, though sidecars share it", c.given)
		}
	}
}

func parse(t *testing.T, text string) *planv1.Resource {
	t.Helper()
	resource := new(planv1.Resource)
	if err := prototext.Unmarshal([]byte(text), resource); err != nil {
		t.Fatal(err)
	}
	return resource
}
