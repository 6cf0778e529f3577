package gatewayapi_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/clewmesh/clew/internal/inspect"
	"github.com/clewmesh/clew/internal/meshtest/configtest"
)

// candidate is one match of one route, as the specification speaks of it.
type candidate struct {
	listener, hostname string // of its route; either may be empty
	path               string
	exact, post        bool
	headers, queries   int
	year, route, rule  int
}

type probe struct {
	host, path       string
	post             bool
	headers, queries int
}

func covers(hostname, host string) bool {
	return hostname == "" || hostname == host || hostname[0] == '*' && strings.HasSuffix(host, hostname[1:])
}

func specificity(hostname string) int {
	if strings.HasPrefix(hostname, "*") || hostname == "" {
		return len(hostname)
	}
	return 1000
}

func count(yes bool) int { return map[bool]int{true: 1}[yes] }

func (c candidate) takes(p probe, listener string) bool {
	elements := func(path string) []string { return strings.FieldsFunc(path, func(r rune) bool { return r == '/' }) }
	own, asked := elements(c.path), elements(p.path)
	byPath := c.exact && c.path == p.path || !c.exact && len(own) <= len(asked) && slices.Equal(own, asked[:len(own)])
	return c.listener == listener && covers(c.hostname, p.host) && byPath && (!c.post || p.post) && c.headers <= p.headers && c.queries <= p.queries
}

func (c candidate) merit() []int {
	return []int{
		max(specificity(c.hostname), specificity(c.listener)), count(c.exact), max(1, len(strings.TrimSuffix(c.path, "/"))),
		count(c.post), c.headers, c.queries, -c.year, -c.route, -c.rule,
	}
}

func (c candidate) yaml() string {
	list := func(field string, n int) string {
		return field + ": [" + strings.Join([]string{"{name: a, value: '1'}", "{name: b, value: '1'}"}[:n], ", ") + "]"
	}
	return fmt.Sprintf("{matches: [{path: {type: %s, value: %s}, %s, %s%s}], filters: [{type: RequestRedirect, requestRedirect: {hostname: %s}}]}",
		[]string{"PathPrefix", "Exact"}[count(c.exact)], c.path, list("headers", c.headers), list("queryParams", c.queries), []string{"", ", method: POST"}[count(c.post)], c.name())
}

func (c candidate) name() string { return fmt.Sprintf("route%d-rule%d", c.route, c.rule) }

// This holds the compiler against the specification's own words: the closest listener gets a request, and of
// all matches there that take it, the one with the most merit wins.
func TestTheClosestMatchWins(t *testing.T) {
	hostnames := []string{"", "*.com", "*.example.com", "a.example.com"}
	paths := []string{"/", "/a", "/a/", "/ab", "/a/b"}
	won := 0
	for seed := range uint64(150) {
		random := rand.New(rand.NewPCG(seed, 0))
		pick := func(choices []string) string { return choices[random.IntN(len(choices))] }
		rarely := func() int { return max(0, random.IntN(5)-2) }
		listeners := []string{"", pick(hostnames[1:])}
		documents := []string{gateway(fmt.Sprintf("{name: l0, port: 80, protocol: HTTP}, {name: l1, port: 80, protocol: HTTP, hostname: '%s'}", listeners[1]))}
		var candidates []candidate
		for route := range 6 {
			section, c := random.IntN(2), candidate{hostname: pick(hostnames), year: random.IntN(2), route: route}
			var rules []string
			for c.rule = range 3 {
				c.listener, c.path, c.exact, c.post, c.headers, c.queries = listeners[section], pick(paths), rarely() == 2, rarely() == 2, rarely(), rarely()
				candidates, rules = append(candidates, c), append(rules, c.yaml())
			}
			documents = append(documents, object("HTTPRoute", fmt.Sprintf("r%d, creationTimestamp: '202%d-01-01T00:00:00Z'", route, c.year), fmt.Sprintf(
				"parentRefs: [{name: edge, sectionName: l%d}], hostnames: [%s], rules: [%s]", section, strings.TrimSuffix("'"+c.hostname+"'", "''"), strings.Join(rules, ", "))))
		}
		mesh := inspect.New(configtest.Read(t, documents...).Objects)
		for range 30 {
			p := probe{pick([]string{"a.example.com", "b.example.com", "example.com", "example.org"}), pick(append(paths, "/a/b/c", "/b")), random.IntN(2) == 0, random.IntN(3), random.IntN(3)}
			want := ""
			if takers := slices.DeleteFunc(slices.Clone(candidates), func(c candidate) bool { return !c.takes(p, listeners[count(covers(listeners[1], p.host))]) }); len(takers) > 0 {
				want, won = slices.MaxFunc(takers, func(a, b candidate) int { return slices.Compare(a.merit(), b.merit()) }).name(), won+1
			}
			if got := winner(t, mesh, p); got != want {
				t.Fatalf("seed %d: %+v is taken by %q, want %q\n%s", seed, p, got, want, strings.Join(documents, "\n---\n"))
			}
		}
	}
	if won < 1500 {
		t.Errorf("only %d requests were routed", won)
	}
}

func winner(t *testing.T, mesh *inspect.Mesh, p probe) string {
	t.Helper()
	question := inspect.Question{From: "shop/edge-clew", Method: []string{"GET", "POST"}[count(p.post)], URL: "http://" + p.host + p.path + []string{"", "?a=1", "?b=1&a=1"}[p.queries]}
	for _, name := range []string{"A", "B"}[:p.headers] {
		question.Header.Add(name, "1")
	}
	answer, err := mesh.Explain(question)
	if err != nil {
		t.Fatal(err)
	}
	name, _, _ := strings.Cut(strings.TrimPrefix(answer.Location, "http://"), "/")
	return name
}
