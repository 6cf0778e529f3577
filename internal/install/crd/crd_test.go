package crd

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	apiextensions "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/clewmesh/clew/internal/config"
)

// istioDefinitions reads Istio's own CRDs from the module that Clew builds with.
func istioDefinitions(t *testing.T) (all []apiextensions.CustomResourceDefinition) {
	t.Helper()
	folder, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "istio.io/api").Output()
	if err != nil {
		t.Fatal(err)
	}
	file, err := os.Open(filepath.Join(strings.TrimSpace(string(folder)), "kubernetes", "customresourcedefinitions.gen.yaml"))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	for decoder := yaml.NewYAMLToJSONDecoder(file); ; {
		var definition apiextensions.CustomResourceDefinition
		if err := decoder.Decode(&definition); errors.Is(err, io.EOF) {
			return all
		} else if err != nil {
			t.Fatal(err)
		}
		all = append(all, definition)
	}
}

func TestDefinitionsTakeAllThatIstiosDo(t *testing.T) {
	ours := map[string]*apiextensions.CustomResourceDefinition{}
	for _, kind := range Kinds() {
		definition := kind.Definition()
		ours[definition.Name] = definition
	}
	istios := istioDefinitions(t)
	if len(istios) != len(ours) {
		t.Errorf("Istio has %d kinds, and Clew %d", len(istios), len(ours))
	}
	for _, want := range istios {
		got := ours[want.Name]
		if got == nil {
			t.Errorf("%s is missing", want.Name)
			continue
		}
		versions := cmp.Options{
			cmpopts.IgnoreFields(apiextensions.CustomResourceDefinitionVersion{}, "Schema", "AdditionalPrinterColumns"),
			cmpopts.SortSlices(func(a, b apiextensions.CustomResourceDefinitionVersion) bool { return a.Name < b.Name }),
		}
		if diff := cmp.Diff(want.Spec, got.Spec, versions, cmpopts.EquateEmpty()); diff != "" {
			t.Errorf("%s:\n%s", want.Name, diff)
		}
		for _, version := range want.Spec.Versions {
			compareSchemas(t, want.Name+"/"+version.Name, version.Schema.OpenAPIV3Schema, got.Spec.Versions[0].Schema.OpenAPIV3Schema)
			columns := got.Spec.Versions[0].AdditionalPrinterColumns[:len(version.AdditionalPrinterColumns)]
			if diff := cmp.Diff(version.AdditionalPrinterColumns, columns, cmpopts.IgnoreFields(column{}, "Description"), cmpopts.EquateEmpty()); diff != "" {
				t.Errorf("the columns of %s:\n%s", want.Name, diff)
			}
		}
	}
}

func compareSchemas(t *testing.T, path string, istio, ours *schema) {
	t.Helper()
	if istio.Type != ours.Type || istio.XIntOrString != ours.XIntOrString || istio.Nullable && !ours.Nullable ||
		istio.XPreserveUnknownFields != nil && ours.XPreserveUnknownFields == nil {
		t.Errorf("%s: Istio has %+v, and Clew %+v", path, istio, ours)
		return
	}
	for _, choice := range istio.Enum {
		if ours.Enum != nil && !slices.ContainsFunc(ours.Enum, func(j apiextensions.JSON) bool { return string(j.Raw) == string(choice.Raw) }) {
			t.Errorf("%s cannot be %s", path, choice.Raw)
		}
	}
	if istio.Items != nil {
		compareSchemas(t, path+"[]", istio.Items.Schema, ours.Items.Schema)
	}
	if istio.AdditionalProperties != nil {
		compareSchemas(t, path+".*", istio.AdditionalProperties.Schema, ours.AdditionalProperties.Schema)
	}
	for name, property := range istio.Properties {
		if own, ok := ours.Properties[name]; ok {
			compareSchemas(t, path+"."+name, &property, &own)
		} else {
			t.Errorf("%s.%s is missing", path, name)
		}
	}
	for name := range ours.Properties {
		if _, ok := istio.Properties[name]; !ok {
			t.Errorf("%s.%s is unknown to Istio", path, name)
		}
	}
}

func TestDurationsAreThoseThatGoParses(t *testing.T) {
	pattern := regexp.MustCompile(durationPattern)
	for _, text := range []string{"0", "5s", "1m30s", "0.5s", ".5s", "1.s", "250ms", "3µs", "-1h", "", "5", "s", "1d", "5 s", ".s", "1m30"} {
		if _, err := time.ParseDuration(text); pattern.MatchString(text) != (err == nil) {
			t.Errorf("%q: the pattern and time.ParseDuration (%v) disagree", text, err)
		}
	}
}

// The control plane's rights follow from one list and its informers from the other.
func TestTheControlPlaneReadsExactlyTheKindsThatAreDefined(t *testing.T) {
	var defined, read []string
	for _, kind := range Kinds() {
		defined = append(defined, kind.Plural+"."+kind.Group)
	}
	for _, kind := range config.IstioKinds() {
		read = append(read, kind.Resource+"."+kind.Group)
	}
	if !slices.Equal(slices.Sorted(slices.Values(defined)), slices.Sorted(slices.Values(read))) {
		t.Errorf("defined: %v\nread: %v", defined, read)
	}
}
