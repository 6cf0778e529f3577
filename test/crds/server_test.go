// Package crds holds Clew's validation of Gateway API against the code that an API server runs, on the
// CRDs of Gateway API's own Go module.
package crds

import (
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/listtype"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"sigs.k8s.io/yaml"

	"github.com/clewmesh/clew/internal/config"
)

const gatewayAPIModule = "sigs.k8s.io/gateway-api"

// object is a manifest, as JSON has it.
type object = map[string]any

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// moduleFolder takes one that go.mod requires, or any with an @version.
func moduleFolder(t *testing.T, module string) string {
	t.Helper()
	out, err := exec.Command("go", "mod", "download", "-json", module).Output()
	var found struct{ Dir string }
	if err != nil || json.Unmarshal(out, &found) != nil {
		t.Fatalf("go mod download %s: %v: %s", module, err, out)
	}
	return found.Dir
}

// definition is one version of one CRD.
type definition struct {
	schema *schema.Structural
	values validation.SchemaValidator
	rules  *cel.Validator
}

func newDefinition(written *apiextensionsv1.JSONSchemaProps) *definition {
	delete(written.Properties, "status") // it is dropped from what is applied
	var props apiextensions.JSONSchemaProps
	if err := apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(written, &props, nil); err != nil {
		panic(err)
	}
	values, _, err := validation.NewSchemaValidator(&props)
	structural := must(schema.NewStructural(must(&props, err)))
	return &definition{structural, values, cel.NewValidator(structural, true, celconfig.PerCallLimit)}
}

// create takes the steps of an API server, and returns what it would store, or why it would not.
func (d *definition) create(manifest object) (object, field.ErrorList) {
	stored := runtime.DeepCopyJSON(manifest)
	delete(stored, "status")
	var refusals field.ErrorList
	for _, unknown := range pruning.PruneWithOptions(stored, d.schema, true, schema.UnknownFieldPathOptions{TrackUnknownFieldPaths: true}) {
		refusals = append(refusals, field.Forbidden(field.NewPath(unknown), "unknown field"))
	}
	defaulting.PruneNonNullableNullsWithoutDefaults(stored, d.schema)
	defaulting.Default(stored, d.schema)
	refusals = append(refusals, validation.ValidateCustomResource(nil, stored, d.values)...)
	refusals = append(refusals, listtype.ValidateListSetsAndMaps(nil, d.schema, stored)...)
	if len(refusals) == 0 && d.rules != nil {
		refusals, _ = d.rules.Validate(context.Background(), nil, d.schema, stored, nil, celconfig.RuntimeCELCostBudget)
	}
	return stored, refusals
}

type manifestType struct{ apiVersion, kind string }

func typeOf(manifest object) manifestType {
	apiVersion, _ := manifest["apiVersion"].(string)
	kind, _ := manifest["kind"].(string)
	return manifestType{apiVersion, kind}
}

// channel has what one set of CRDs serves of the kinds that Clew acts on. Compiling a version's rules
// is slow, and waits until it is needed.
type channel map[manifestType]func() *definition

func readChannel(module, name string) channel {
	served := channel{}
	for _, kind := range config.GatewayAPIKinds() {
		text, err := os.ReadFile(filepath.Join(module, "config", "crd", name, kind.Group+"_"+kind.Resource+".yaml"))
		if os.IsNotExist(err) {
			continue
		}
		var crd apiextensionsv1.CustomResourceDefinition
		if err := yaml.Unmarshal(must(text, err), &crd); err != nil {
			panic(err)
		}
		for _, version := range crd.Spec.Versions {
			if version.Served {
				served[manifestType{kind.Group + "/" + version.Name, crd.Spec.Names.Kind}] = sync.OnceValue(func() *definition {
					return newDefinition(version.Schema.OpenAPIV3Schema)
				})
			}
		}
	}
	return served
}

// release is Gateway API's two channels.
type release struct{ standard, experimental channel }

func readRelease(module string) release {
	return release{readChannel(module, "standard"), readChannel(module, "experimental")}
}

// create returns what a cluster with either channel would store, or else the refusals of both.
func (r release) create(manifest object) (object, field.ErrorList) {
	var all field.ErrorList
	for _, served := range []channel{r.experimental, r.standard} {
		definition := served[typeOf(manifest)]
		if definition == nil {
			all = append(all, field.NotFound(field.NewPath("apiVersion"), typeOf(manifest).apiVersion))
			continue
		}
		stored, refusals := definition().create(manifest)
		if len(refusals) == 0 {
			return stored, nil
		}
		all = append(all, refusals...)
	}
	return nil, all
}
