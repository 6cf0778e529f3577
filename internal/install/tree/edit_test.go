package tree

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"

	"github.com/clewmesh/clew/internal/config"
)

const pod = `{"args":["--log=info","a:b"],"containers":[{"name":"app","port":80},{"name":"a.b","port":81}],"labels":{"x.y/z":"1"}}`

func parse(t testing.TB, text string) *Node {
	t.Helper()
	n, err := Parse([]byte(text), nil)
	if err != nil {
		t.Fatal(err)
	}
	return n
}

func TestAssignmentsCreateWhatLeadsToThem(t *testing.T) {
	for _, c := range []struct{ assignments, want string }{
		{"a.b=x", `{"a":{"b":"x"}}`},
		{"a=1 b=true c=1.5.2 d= e=null f=x=y g=007", `{"a":1,"b":true,"c":"1.5.2","d":"","e":null,"f":"x=y","g":"007"}`},
		{`a.x\.y/z=1 a["p.q=r"]=2`, `{"a":{"p.q=r":2,"x.y/z":1}}`},
		{"a[0].b=1 a.[0].c=2 a[1]=3 a[-1]=4", `{"a":[{"b":1,"c":2},3,4]}`},
		{"a[name:x].b=1 a[name:y].b=2 a[name:x].c=3", `{"a":[{"b":1,"c":3,"name":"x"},{"b":2,"name":"y"}]}`},
		{"a=[1,2,3] a[1]=null", `{"a":[1,3]}`},
		{`a={"b":1} a.c=2`, `{"a":{"b":1,"c":2}}`},
		{"a[1]=x", "error: [1] would leave a gap: the next item of this list is [0]"},
		{"a=x a.b=y", `error: cannot look for "b" in the string "x"`},
		{"a.b=x a[0]=y", "error: cannot look for [0] in a map"},
		{"a", "error: write it as path=value"},
		{"a..b=1", "error: the path has an empty step"},
		{"a.=1", "error: the path has an empty step"},
		{"=1", "error: the path has an empty step"},
		{"a[0=1", "error: a [ is not closed"},
		{"a[]=1", "error: [] selects nothing; write an index, or key:value"},
		{"a[0]b=1", `error: a dot is missing before "b"`},
		{"a[-2]=1", "error: [-2] is no index; -1 adds an item"},
		{strings.Repeat("a.", maxSteps) + "a=1", "error: the path is longer than the limit of 64 steps"},
	} {
		root, got := NewMap(), ""
		for assignment := range strings.FieldsSeq(c.assignments) {
			path, text, err := ParseAssignment(assignment)
			if err == nil {
				err = root.Assign(path, Guess(text, config.Position{}))
			}
			if got = string(root.JSON()); err != nil {
				got = "error: " + err.Error()
			}
		}
		if got != c.want {
			t.Errorf("%s:\n got %s\nwant %s", c.assignments, got, c.want)
		}
	}
}

func TestPatchesDoWhatIstiosOverlaysDo(t *testing.T) {
	for _, c := range []struct {
		name, path, value string
		// The result is pod with from replaced by to, or else an error.
		from, to, err string
	}{
		{name: "set by key", path: "containers.[name:app].port", value: "8", from: `"port":80`, to: `"port":8`},
		{name: "select by a number", path: "containers.[port:81].name", value: `"c"`, from: `"a.b"`, to: `"c"`},
		{name: "dots need no escape in brackets", path: "containers.[name:a.b].port", value: "8", from: "81", to: "8"},
		{name: "but may have one", path: `containers.[name:a\.b].port`, value: "8", from: "81", to: "8"},
		{name: "set by value", path: "args.[--log=info]", value: `"-v"`, from: "--log=info", to: "-v"},
		{name: "set by pattern", path: "args.[--log=[a-z]+]", value: `"-v"`, from: "--log=info", to: "-v"},
		{name: "a value with a colon", path: `args.[a\:b]`, value: `"c"`, from: "a:b", to: "c"},
		{name: "append by index", path: "args.[-1]", value: `"c"`, from: `"a:b"`, to: `"a:b","c"`},
		{name: "append past the end", path: "args.[100]", value: `"c"`, from: `"a:b"`, to: `"a:b","c"`},
		{name: "append to the list", path: "args", value: `"c"`, from: `"a:b"`, to: `"a:b","c"`},
		{name: "replace the list", path: "args", value: `["c"]`, from: `"--log=info","a:b"`, to: `"c"`},
		{name: "replace a map", path: "labels", value: `{"a":"b"}`, from: `"x.y/z":"1"`, to: `"a":"b"`},
		{name: "a map as a block string", path: "labels", value: `"a: b\n"`, from: `"x.y/z":"1"`, to: `"a":"b"`},
		{name: "remove an entry", path: `labels.x\.y/z`, value: "null", from: `"x.y/z":"1"`},
		{name: "remove an item", path: "containers.[name:app]", value: "null", from: `{"name":"app","port":80},`},
		{name: "remove what is not there", path: "a.b.c", value: "null"},
		{name: "an item must be there", path: "containers.[name:apps].port", value: "8", err: `the list has no item [name:apps]; did you mean "app"?`},
		{name: "also to remove from it", path: "containers.[name:zzz].port", value: "null", err: "the list has no item [name:zzz]"},
	} {
		t.Run(c.name, func(t *testing.T) {
			path, err := ParsePath(c.path)
			if err != nil {
				t.Fatal(err)
			}
			root := parse(t, pod)
			switch err, want := root.Patch(path, parse(t, c.value)), strings.Replace(pod, c.from, c.to, 1); {
			case err != nil && err.Error() != c.err, err == nil && c.err != "":
				t.Errorf("got the error %v, want %q", err, c.err)
			case err == nil && string(root.JSON()) != want:
				t.Errorf("\n got %s\nwant %s", root.JSON(), want)
			}
		})
	}
}

func TestMergingJoinsMapsAndReplacesLists(t *testing.T) {
	base, over := parse(t, `{"a":{"b":1,"c":[1,2]},"d":1}`), parse(t, `{"a":{"c":[3],"e":{"f":1}}}`)
	base.Merge(over)
	over.Get("a.e.f").Text = "2"
	if got, want := string(base.JSON()), `{"a":{"b":1,"c":[3],"e":{"f":1}},"d":1}`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

// What is assigned can be found again by the same path, unless that path adds or selects by value.
func FuzzAssignment(f *testing.F) {
	for _, seed := range []string{"a.b=c", "containers[0].name=x", `labels.x\.y=[1,{a: b}]`, `a["b=c"][name:d].e=null`, "args[-1]=1.50"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, assignment string) {
		path, text, err := ParseAssignment(assignment)
		root, value := parse(t, pod), Guess(text, config.Position{})
		if err != nil || root.Assign(path, value) != nil {
			return
		}
		if !json.Valid(root.JSON()) {
			t.Fatalf("not JSON: %s", root.JSON())
		}
		for _, s := range path {
			if s.kind != byKey && (s.kind != byIndex || s.index < 0 || value.Kind == Null) {
				return
			}
			root = root.child(s)
		}
		if !bytes.Equal(root.JSON(), value.JSON()) {
			t.Fatalf("assigned %s, found %s", value.JSON(), root.JSON())
		}
	})
}

// A patch leaves JSON, and a removal never leaves more than there was.
func FuzzOverlayPath(f *testing.F) {
	for _, seed := range []string{"containers.[name:app].port", "args.[--log=.*]", `args.[a\:b]`, "containers.[-1].env.[0]", `labels["x.y/z"]`} {
		f.Add(seed, "a: b")
	}
	f.Fuzz(func(t *testing.T, text, value string) {
		path, err := ParsePath(text)
		if err != nil {
			return
		}
		if root := parse(t, pod); root.Patch(path, &Node{Kind: String, Text: value}) == nil && !json.Valid(root.JSON()) {
			t.Fatalf("not JSON: %s", root.JSON())
		}
		if root := parse(t, pod); root.Patch(path, nil) == nil && len(root.JSON()) > len(pod) {
			t.Fatalf("a removal made %s", root.JSON())
		}
	})
}
