package conflist_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/clewmesh/clew/internal/node/conflist"
)

const (
	item = `{"type":"clew-node","socket":"/s"}`
	// calico has what an encoder would lose: the order of keys, a large number, escapes and line endings.
	calico = "{\r\n  \"name\": \"k8s-pod-network\",\r\n  \"cniVersion\": \"0.3.1\",\r\n  \"plugins\": [\r\n" +
		"    {\"type\": \"calico\", \"id\": 12345678901234567890, \"note\": \"\\u00e9 <]>\"},\r\n    {\"type\": \"portmap\"}\r\n  ]\r\n}\r\n"
)

func parse(t *testing.T, text string) conflist.List {
	t.Helper()
	list, err := conflist.Parse([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return list
}

func same(t *testing.T, want string, got conflist.List) {
	t.Helper()
	if diff := cmp.Diff(want, string(got.Text())); diff != "" {
		t.Error(diff)
	}
}

func TestOnlyThePluginsOwnBytesChange(t *testing.T) {
	chained := strings.Replace(calico, `{"type": "portmap"}`, `{"type": "portmap"},`+"\r\n    "+item, 1)
	same(t, chained, parse(t, calico).With([]byte(item)))
	same(t, calico, parse(t, chained).Without("clew-node"))
}

func TestAPluginThatIsThereStaysWhereItIsUnlessItIsOutOfDate(t *testing.T) {
	const list = `{"plugins": [{"type": "bridge"}, %s, %s]}`
	reformatted := fmt.Sprintf(list, `{"socket": "/s", "type": "clew-node"}`, `{"type": "other"}`)
	same(t, reformatted, parse(t, reformatted).With([]byte(item)))
	same(t, fmt.Sprintf(list, `{"type": "other"}`, item), parse(t, strings.Replace(reformatted, "/s", "/old", 1)).With([]byte(item)))
}

func TestASinglePluginIsWrapped(t *testing.T) {
	list, err := conflist.Wrap([]byte(`{"cniVersion": "0.4.0", "name": "net", "type": "multus"}`))
	if err != nil {
		t.Fatal(err)
	}
	want := `{"cniVersion":"0.4.0","name":"net","plugins":[{"cniVersion":"0.4.0","name":"net","type":"multus"},` + item + `]}`
	if got := strings.Join(strings.Fields(string(list.With([]byte(item)).Text())), ""); got != want || !slices.Equal(list.Versions, []string{"0.4.0"}) {
		t.Errorf("got %s, of version %q", got, list.Versions)
	}
	if _, err := conflist.Wrap([]byte(calico)); err == nil {
		t.Error("a list was taken for a plugin")
	}
}

func TestFaultsHaveALineAndACause(t *testing.T) {
	for text, want := range map[string]string{
		"":                       "line 1: unexpected end",
		calico[:60]:              "line 4: unexpected end",
		"{\n\"name\": \"a\",\n}": "line 3: invalid character '}'",
		"\ufeff{}":               "line 1: invalid character",
		"[]":                     "line 1: the file cannot be a JSON array",
		"{\n\"cniVersion\": 1}":  "line 2: cniVersion cannot be a JSON number",
		"null":                   "no plugins",
		`{"plugins": []}`:        "no plugins",
		"{\n\"plugins\": {}}":    "line 2: plugins must be a list",
		"{\"plugins\": [\n{\"type\": \"a\"},\n7]}":     "line 3: a plugin must be an object with a type",
		strings.Repeat(" ", conflist.MaxSize) + calico: "limit of 1 MiB",
	} {
		if _, err := conflist.Parse([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.50q: got %v, want %q", text, err, want)
		}
	}
}

// FuzzParse holds the edits against what encoding/json reads.
func FuzzParse(f *testing.F) {
	f.Add(calico)
	f.Add(`{"plugins": [{"type": "a"}], "plugins": [{"type": "b"} , {"type": "clew-node"},{"type": "c"}]}`)
	f.Add(`{"name": "net", "type": "multus"}`)
	f.Fuzz(func(t *testing.T, text string) {
		list, err := conflist.Parse([]byte(text))
		if err != nil {
			if list, err = conflist.Wrap([]byte(text)); err != nil {
				return
			}
		}
		plugins := func(l conflist.List) (items []string) {
			var fields map[string]json.RawMessage
			var raw []json.RawMessage
			if json.Unmarshal(l.Text(), &fields) != nil || json.Unmarshal(fields["plugins"], &raw) != nil {
				t.Fatalf("not a list: %q", l.Text())
			}
			for _, plugin := range raw {
				items = append(items, string(plugin))
			}
			return items
		}
		bare := list.Without("clew-node")
		chained := bare.With([]byte(item))
		if got, want := plugins(chained), append(plugins(bare), item); !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
		same(t, string(bare.Text()), parse(t, string(chained.Text())).Without("clew-node"))
	})
}

func TestOnlyTheVersionsThatARuntimeCouldChooseCount(t *testing.T) {
	for head, want := range map[string][]string{
		`"cniVersion": "0.3.1", "cniVersions": ["0.2.0", "0.4.0", "1.0.0"]`: {"1.0.0", "0.3.1"},
		`"cniVersion": "1.0.0", "cniVersions": ["0.2.0"]`:                   {"1.0.0"},
		`"cniVersions": ["0.2.0", "1.1.0", "1.2.0", "2.0.0", "next"]`:       {"1.1.0", "1.2.0", "2.0.0", "next"},
	} {
		if got := parse(t, `{`+head+`, "plugins": [{"type": "bridge"}]}`).Versions; !slices.Equal(got, want) {
			t.Errorf("%s: got %v", head, got)
		}
	}
	if list, err := conflist.Wrap([]byte(`{"cniVersion": "0.4.0", "cniVersions": ["1.1.0"], "type": "multus"}`)); err != nil || !slices.Equal(list.Versions, []string{"0.4.0"}) {
		t.Errorf("a single plugin's file gives %v and %v", list.Versions, err)
	}
}
