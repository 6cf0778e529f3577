package tree_test

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	"github.com/clewmesh/clew/internal/inject/tree"
)

type item struct {
	Name string `json:"name"`
	Size int    `json:"size"`
}

type box struct {
	Label string            `json:"label,omitempty"`
	Tags  map[string]string `json:"tags,omitempty"`
	Items []item            `json:"items,omitempty"`
}

func parse(t *testing.T, text string) *tree.Value {
	t.Helper()
	value, err := tree.ParseJSON([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return value
}

func TestAChangeLeavesOrderAndUnknownFieldsAsWritten(t *testing.T) {
	const written = `{"items":[{"new":1.50,"name":"a"},{"name":"b"}],"future":true,"label":"x","tags":null}`
	before := box{Label: "x", Items: []item{{Name: "a"}, {Name: "b"}}}
	after := box{Tags: map[string]string{"a/b~": "<"}, Items: []item{{"c", 3}, {"a", 1}}}
	got, err := tree.Rebase(parse(t, written), &before, &after)
	if err != nil {
		t.Fatal(err)
	}
	if want := `{"items":[{"name":"c","size":3},{"new":1.50,"name":"a","size":1}],"future":true,"tags":{"a/b~":"<"}}`; string(got.AppendJSON(nil)) != want {
		t.Errorf("want %s, got %s", want, got.AppendJSON(nil))
	}
}

func TestAPatchHoldsOnlyWhatDiffers(t *testing.T) {
	patch, _ := json.Marshal(tree.Patch(parse(t, `{"same":{"a":1,"b":2},"m":{"gone":1},"l":[1]}`), parse(t, `{"same":{"b":2,"a":1},"m":{"a/b~":2},"l":[1,2]}`)))
	if want := `[{"op":"remove","path":"/m/gone"},{"op":"add","path":"/m/a~1b~0","value":2},{"op":"add","path":"/l","value":[1,2]}]`; string(patch) != want {
		t.Errorf("want %s, got %s", want, patch)
	}
}

func TestNestingIsBounded(t *testing.T) {
	if _, err := tree.ParseJSON([]byte(strings.Repeat("[", 201) + strings.Repeat("]", 201))); err == nil || !strings.Contains(err.Error(), "limit of 200") {
		t.Errorf("got %v", err)
	}
}

func FuzzParseJSON(f *testing.F) {
	f.Add([]byte(`{"a": [1.5e3, true, null, "\u2028<"], "": {}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		value, err := tree.ParseJSON(data)
		var want, got any
		if err != nil || json.Unmarshal(data, &want) != nil {
			t.Skip()
		}
		if err := json.Unmarshal(value.AppendJSON(nil), &got); err != nil || !reflect.DeepEqual(want, got) {
			t.Errorf("%s became %s (%v)", data, value.AppendJSON(nil), err)
		}
	})
}
