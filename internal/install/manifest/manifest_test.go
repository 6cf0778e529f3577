package manifest

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/yaml"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/install/operator"
	"github.com/clewmesh/clew/internal/install/tree"
	"github.com/clewmesh/clew/internal/version"
)

// build takes the spec of an IstioOperator.
func build(spec string) (*Manifest, error) {
	choices, err := operator.Choices{}.WithFiles([]string{"-"}, strings.NewReader("spec:\n "+strings.ReplaceAll(spec, "\n", "\n ")))
	if err != nil {
		return nil, err
	}
	return Build(choices, version.Info{Version: "v1.2.3"}, "")
}

func mustBuild(t *testing.T, spec string) *Manifest {
	t.Helper()
	m, err := build(spec)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

// field returns the JSON at "Kind/name path", or null.
func field(t *testing.T, m *Manifest, where string) *tree.Node {
	t.Helper()
	name, path, _ := strings.Cut(where, " ")
	path = strings.NewReplacer("POD", "spec.template.spec", "MAIN", "spec.template.spec.containers[0]").Replace(path)
	for _, object := range m.Objects {
		if RefOf(object).Kind.Kind+"/"+object.GetName() != name {
			continue
		}
		fields, err := toTree(object.Typed)
		if err != nil {
			t.Fatal(err)
		}
		if found := fields.Get(config.Path(path)); found != nil {
			return found
		}
	}
	return &tree.Node{}
}

// testCase is one in testdata/cases.yaml.
type testCase struct {
	Name string `json:"name"`
	Spec string `json:"spec"`
	// Equal and Contain are about the values at places that [field] understands.
	Equal    map[string]*json.RawMessage `json:"equal"`
	Contain  map[string]string           `json:"contain"`
	Warnings []string                    `json:"warnings"`
	Error    string                      `json:"error"`
}

func TestSettingsShapeTheObjects(t *testing.T) {
	text, err := os.ReadFile("testdata/cases.yaml")
	var cases []testCase
	if err == nil {
		err = yaml.UnmarshalStrict(text, &cases)
	}
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range cases {
		t.Run(c.Name, func(t *testing.T) {
			m, err := build(c.Spec)
			if err != nil || c.Error != "" {
				if c.Error == "" || !strings.Contains(fmt.Sprint(err), c.Error) {
					t.Fatalf("got the error %v, want %q", err, c.Error)
				}
				return
			}
			for where, value := range c.Equal {
				want, _ := json.Marshal(value) // it was read from JSON
				if got := field(t, m, where).JSON(); string(got) != string(want) {
					t.Errorf("%s:\n got %s\nwant %s", where, got, want)
				}
			}
			for where, want := range c.Contain {
				if got := field(t, m, where); !strings.Contains(got.Text, want) && !strings.Contains(string(got.JSON()), want) {
					t.Errorf("%s: %s lacks %s", where, got.JSON(), want)
				}
			}
			if !slices.EqualFunc(m.Warnings, c.Warnings, func(got tree.Note, want string) bool { return strings.Contains(got.Error(), want) }) {
				t.Errorf("got the warnings %q, want %q", m.Warnings, c.Warnings)
			}
		})
	}
}

func TestRevisionsShareNoObjectButNamespacesAndCRDs(t *testing.T) {
	owners := map[Ref]string{}
	for _, revision := range []string{"default", "canary"} {
		for _, object := range mustBuild(t, "{profile: ambient, revision: "+revision+"}").Objects {
			ref, owner := RefOf(object), object.GetLabels()[OwnerLabel]
			if (object.Stage == Shared) != (owner == "") || owners[ref] != "" {
				t.Errorf("%s is labelled %q, and was %q", ref, owner, owners[ref])
			}
			owners[ref] = owner
		}
	}
}

func TestOnlyAControlPlaneThatDeploysGatewaysMayWriteWorkloads(t *testing.T) {
	const variable = "values: {pilot: {env: {PILOT_ENABLE_GATEWAY_API_DEPLOYMENT_CONTROLLER: %s}}}"
	for spec, want := range map[string]bool{"{}": true, fmt.Sprintf(variable, "false"): false} {
		got := slices.ContainsFunc(mustBuild(t, spec).Objects, func(o Object) bool {
			role, ok := o.Typed.(*rbacv1.ClusterRole)
			return ok && slices.ContainsFunc(role.Rules, func(rule rbacv1.PolicyRule) bool { return slices.Contains(rule.Resources, "deployments") })
		})
		if got != want {
			t.Errorf("with %s, the right to Deployments is %t", spec, got)
		}
	}
	if _, err := build(fmt.Sprintf(variable, "never")); err == nil || !strings.Contains(err.Error(), "must be true or false") {
		t.Error(err)
	}
}

func TestTheControlPlaneCanOtherwiseChangeNothingOfUsersButStatus(t *testing.T) {
	var writes, statuses []string
	for _, rule := range clusterRules(mustBuild(t, "{}").Installation) {
		if slices.Contains(slices.Concat(rule.Verbs, rule.APIGroups, rule.Resources), rbacv1.ResourceAll) {
			t.Errorf("%v has a wildcard", rule)
		}
		for _, verb := range rule.Verbs {
			for _, resource := range rule.Resources {
				if plural, ok := strings.CutSuffix(resource, "/status"); ok {
					statuses = append(statuses, plural+"."+rule.APIGroups[0])
				} else if verb != "list" && verb != "watch" {
					writes = append(writes, fmt.Sprint(verb, " ", resource, rule.ResourceNames))
				}
			}
		}
	}
	want := []string{
		"create tokenreviews[]", "create events[]", "create configmaps[]",
		"update configmaps[istio-ca-root-cert]", "update mutatingwebhookconfigurations[clew-injector]", "update validatingwebhookconfigurations[clew-validator]",
		"create gatewayclasses[]",
	}
	if diff := cmp.Diff(want, writes); diff != "" {
		t.Error(diff)
	}
	for _, kind := range config.IstioKinds() {
		if !slices.Contains(statuses, kind.Resource+"."+kind.Group) {
			t.Errorf("the status of %s cannot be written", kind.Resource)
		}
	}
}

func TestAnObjectKnowsTheSettingBehindAField(t *testing.T) {
	m := mustBuild(t, "components:\n pilot:\n  k8s:\n   env: []\n   tolerations:\n   - key: a\n     operator: Is")
	control := m.Stage(ControlPlane)[1]
	for field, want := range map[config.Path]int{"spec.template.spec.tolerations[0].operator": 8, "spec.minReadySeconds": 3} {
		if got := control.Origin(field); got.Line != want {
			t.Errorf("%s: got %s, want line %d", field, got, want)
		}
	}
	if got := m.Stage(Gateways)[0].Origin("metadata.name"); got != (config.Position{}) {
		t.Errorf("the user wrote nothing of the gateway, but got %s", got)
	}
}

func TestTheExampleInTheDocsHasOnlySettingsThatTakeEffect(t *testing.T) {
	doc, err := os.ReadFile("../../../docs/install.md")
	if err != nil {
		t.Fatal(err)
	}
	_, example, _ := strings.Cut(string(doc), "kind: IstioOperator\nspec:\n")
	example, _, _ = strings.Cut(example, "```")
	m := mustBuild(t, example)
	if grace := field(t, m, "Deployment/istio-ingressgateway POD.terminationGracePeriodSeconds"); len(m.Warnings) > 0 || grace.Text != "60" {
		t.Errorf("the warnings are %q, and the grace period %s", m.Warnings, grace.JSON())
	}
}
