package crds

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"

	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apimachinery/pkg/runtime"
)

// nearMisses lie on either side of some rule.
var nearMisses = append(strings.Fields(`a A 1 a-b -a a- a_b a.b A.b a..b a.b. .a *.a.b * *a.b a.*.b *.*.b a.b:80 a/b a.b/C A/b a/b/c a/ é Service Gateway core
	10.0.0.1 010.0.0.1 10.0.0.256 ::1 ::ffff:10.0.0.1 fe80::1%a IPAddress Hostname NamedAddress HostnameX XHostname
	HTTP HTTPS TLS TCP UDP http get System system spiffe://a ://a a:/b https://a.b http://*.a:80 http://* https://a/ ftp://a http://a:123456
	/ /a /a/ //a /a/./b /a/../b /a/. /a/.. /a/.b /a%2fb /a%2Fb /a%20b /a%2 /a%zz /a#b /a?b /(a|b) /a* .a.B_1 a.1 _a
	0s 5s 100s 1h1m1s1ms 1s1s1s1s1s 1.5s 5 1d 99999h 100000s -1s`), "", "a b", "a  b", " a", "a\tb", "a\r\nb", "a\n")

// mutator makes small changes to specs, guided by their schema, so that many land on a rule's edge.
type mutator struct {
	*rand.Rand
	// seen has the values that valid objects have for each field's name.
	seen map[string][]any
}

func newMutator(seed uint64, valid []object) *mutator {
	m := &mutator{rand.New(rand.NewPCG(seed, 0)), map[string][]any{}}
	for _, manifest := range valid {
		m.learn(manifest["spec"])
	}
	return m
}

func (m *mutator) learn(value any) {
	switch value := value.(type) {
	case object:
		for _, name := range slices.Sorted(maps.Keys(value)) {
			m.seen[name] = append(m.seen[name], value[name])
			m.learn(value[name])
		}
	case []any:
		for _, item := range value {
			m.learn(item)
		}
	}
}

func pick[T any](m *mutator, choices []T) T { return choices[m.IntN(len(choices))] }

// place is a value within a manifest.
type place struct {
	name    string
	value   any
	schema  *schema.Structural
	replace func(any)
}

// placesOf returns a manifest's spec and all that is in it.
func placesOf(manifest object, root *schema.Structural) []place {
	return place{"spec", manifest["spec"], fieldSchema(root, "spec"), func(v any) { manifest["spec"] = v }}.appendAll(nil)
}

func (p place) appendAll(all []place) []place {
	if p.schema == nil {
		return all
	}
	all = append(all, p)
	switch value := p.value.(type) {
	case object:
		for _, name := range slices.Sorted(maps.Keys(value)) {
			all = place{name, value[name], fieldSchema(p.schema, name), func(v any) { value[name] = v }}.appendAll(all)
		}
	case []any:
		for i, item := range value {
			all = place{"", item, p.schema.Items, func(v any) { value[i] = v }}.appendAll(all)
		}
	}
	return all
}

func fieldSchema(parent *schema.Structural, name string) *schema.Structural {
	if property, known := parent.Properties[name]; known {
		return &property
	}
	if parent.AdditionalProperties != nil {
		return parent.AdditionalProperties.Structural
	}
	return nil
}

// mutate returns a copy of a manifest with one or two changes.
func (m *mutator) mutate(manifest object, root *schema.Structural) object {
	manifest = runtime.DeepCopyJSON(manifest)
	for range 1 + m.IntN(4)/3 {
		p := pick(m, placesOf(manifest, root))
		p.replace(runtime.DeepCopyJSONValue(m.change(p)))
	}
	return manifest
}

func (m *mutator) change(p place) any {
	limits := p.schema.ValueValidation
	if limits == nil {
		limits = new(schema.ValueValidation)
	}
	switch dice := m.IntN(20); {
	case dice == 0:
		return pick(m, []any{nil, true, int64(1), 1.5, "1", []any{}, object{}})
	case dice < 3 && m.seen[p.name] != nil:
		return pick(m, m.seen[p.name])
	}
	switch value := p.value.(type) {
	case object:
		return m.changeMap(value, p.schema, limits)
	case []any:
		return m.changeList(value, p.schema.Items, limits)
	case string:
		return m.changeString(value, limits)
	default:
		return m.changeNumber(limits)
	}
}

// around returns a limit, or one more.
func (m *mutator) around(limit *int64) int { return int(*limit) + m.IntN(2) }

func (m *mutator) changeMap(value object, s *schema.Structural, limits *schema.ValueValidation) object {
	names := slices.Sorted(maps.Keys(value))
	switch dice := m.IntN(10); {
	case dice < 4 && len(names) > 0:
		name := pick(m, names)
		if dice == 0 {
			value[strings.ToUpper(name)] = value[name]
		}
		delete(value, name)
	case len(s.Properties) > 0:
		name := pick(m, slices.Sorted(maps.Keys(s.Properties)))
		value[name] = pick(m, append(slices.Clip(m.seen[name]), ""))
	case dice < 6 && limits.MaxProperties != nil:
		for want := m.around(limits.MaxProperties); len(value) < want; {
			value[fmt.Sprint("k", len(value))] = "v"
		}
	default:
		value[pick(m, append(slices.Clip(nearMisses), strings.Repeat("a", 63+m.IntN(2)), strings.Repeat("a", 252+m.IntN(2))+"/a"))] = "v"
	}
	return value
}

func (m *mutator) changeList(items []any, s *schema.Structural, limits *schema.ValueValidation) []any {
	switch dice := m.IntN(6); {
	case dice == 0 || len(items) == 0 || s == nil:
		return []any{}
	case dice == 1 && limits.MaxItems != nil:
		for want := m.around(limits.MaxItems); len(items) < want; {
			items = append(items, renamed(items[0], len(items)))
		}
		return items
	case dice == 2:
		return append(items, pick(m, items))
	}
	return append(items, m.change(place{value: runtime.DeepCopyJSONValue(pick(m, items)), schema: s}))
}

// renamed returns a copy of a list's item that most rules take for another.
func renamed(item any, number int) any {
	switch item := runtime.DeepCopyJSONValue(item).(type) {
	case string:
		return fmt.Sprint(item, number)
	case object:
		if name, ok := item["name"].(string); ok {
			item["name"] = fmt.Sprint(name, number)
		}
		if _, ok := item["port"]; ok {
			item["port"] = int64(10000 + number)
		}
		delete(item, "backendRefs") // or the object grows slow to judge
		return item
	default:
		return item
	}
}

func (m *mutator) changeString(value string, limits *schema.ValueValidation) any {
	switch dice := m.IntN(6); {
	case dice < 4 && len(limits.Enum) > 0:
		return pick(m, limits.Enum).Object
	case dice == 0 && limits.MaxLength != nil:
		return value + strings.Repeat("a", max(0, m.around(limits.MaxLength)-len(value)))
	case dice == 1:
		at := m.IntN(len(value) + 1)
		return strings.ToValidUTF8(value[:at]+string(rune(' '+m.IntN(95)))+value[at:], "")
	}
	return pick(m, nearMisses)
}

func (m *mutator) changeNumber(limits *schema.ValueValidation) int64 {
	edges := []int64{0, 100, 302, 304, 308, 1<<31 - 1}
	for _, bound := range []*float64{limits.Minimum, limits.Maximum} {
		if bound != nil {
			edges = append(edges, int64(*bound), int64(*bound), int64(*bound))
		}
	}
	return pick(m, edges) + m.Int64N(3) - 1
}

func toJSON(manifest object) []byte { return must(json.Marshal(manifest)) }
