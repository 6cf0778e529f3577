package chart

import (
	"bytes"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/install/operator"
	"github.com/clewmesh/clew/internal/install/tree"
	"github.com/clewmesh/clew/internal/version"
)

// valuesCase is an item of testdata/cases.yaml.
type valuesCase struct {
	Name, Namespace, Refusal string
	Values, Spec             *tree.Node
	Warnings                 []string
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func readCases(t *testing.T) (cases []valuesCase) {
	t.Helper()
	if err := yaml.UnmarshalStrict(must(os.ReadFile("testdata/cases.yaml")), &cases); err != nil {
		t.Fatal(err)
	}
	return cases
}

func TestAChartIsTheSameEachTimeAndIsNamedAsHelmWouldNameIt(t *testing.T) {
	release := Release{Version: version.Info{Version: "v1.2.3"}, Hub: version.DefaultHub}
	file, first, err := Package(release)
	if err != nil {
		t.Fatal(err)
	}
	if _, second, _ := Package(release); file != "clew-1.2.3.tgz" || !bytes.Equal(first, second) {
		t.Errorf("it is called %s, or two builds differ", file)
	}
}

// A value that the installer gains must be given to the templates too. Once it is in a case, make helm shows whether it was.
func TestEachValueThatTheInstallerActsOnIsInACase(t *testing.T) {
	cases := slices.DeleteFunc(readCases(t), func(c valuesCase) bool { return c.Refusal != "" })
	var walk func(*tree.Node, config.Path)
	walk = func(group *tree.Node, at config.Path) {
		for _, key := range group.Keys() {
			walk(group.Entries[key], at.Field(key))
		}
		// One template makes both gateways.
		path := config.Path(strings.Replace(string(at), "egress", "ingress", 1))
		if !slices.ContainsFunc(cases, func(c valuesCase) bool { return c.Values.Get(path) != nil }) {
			t.Errorf("no case sets %s", at)
		}
	}
	walk(effective(reflect.TypeFor[operator.Values]()), "")
}
