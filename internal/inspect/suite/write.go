package suite

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/clewmesh/clew/internal/inspect"
)

const preamble = `# What the mesh did when clew test --record was run, which may not be what it should do.
# Read it, name the tests for what they mean, and take out what you do not care about.
`

// width is that of the longest line on which a list is written.
const width = 110

// usualClient is the one that a request with no clientIp comes from.
var usualClient = netip.MustParseAddr("127.0.0.1")

// write returns a test file. It is laid out by hand, to look as one that a person has written.
func write(observations []observation) []byte {
	text, uses := fmt.Appendf(nil, "%sversion: %d\ntests:", preamble, Version), map[string]int{}
	for _, d := range fold(observations) {
		name := d.name()
		if uses[name]++; uses[name] > 1 {
			name += fmt.Sprintf(" (%d)", uses[name])
		}
		text = fmt.Appendf(text, "\n- name: %s\n  request:\n", scalar(name))
		defaults := writeRequest(inspect.Question{})
		for key, name := range [requestKeys]string{"from", "method", "url", "headers", "claims", "clientIp"} {
			if values := d.request[key]; len(values) > 1 || values[0] != defaults[key] {
				text = append(text, entry(name, values...)...)
			}
		}
		text = append(text, "  expect:\n"+d.expect...)
	}
	return text
}

// entry returns the lines of one key of a request or an expectation.
func entry(key string, values ...string) string {
	const indent = "    "
	line := indent + key + ": " + list(values)
	switch {
	case len(values) == 1:
		line = indent + key + ": " + values[0]
	case len(line) > width && key == "from":
		line = wrapped(indent+key+": [", values) + "]"
	case len(line) > width || strings.HasPrefix(values[0], "{"):
		line = indent + key + ":\n" + indent + "- " + strings.Join(values, "\n"+indent+"- ")
	}
	return line + "\n"
}

// wrapped fills lines with values. The same callers come again and again, and should not take a line each.
func wrapped(lead string, values []string) string {
	lines := []string{lead + values[0]}
	for _, value := range values[1:] {
		last := &lines[len(lines)-1]
		if *last += ","; len(*last)+len(value)+len(" ,") <= width {
			*last += " " + value
		} else {
			lines = append(lines, strings.Repeat(" ", len(lead))+value)
		}
	}
	return strings.Join(lines, "\n")
}

func list(values []string) string { return "[" + strings.Join(values, ", ") + "]" }

// flowMap is a map on one line.
type flowMap []string

// set takes a value that is YAML, and leaves out an empty one.
func (m *flowMap) set(key, value string) {
	if value != "" {
		*m = append(*m, scalar(key)+": "+value)
	}
}

func (m flowMap) String() string { return "{" + strings.Join(m, ", ") + "}" }

var (
	plainScalar = regexp.MustCompile(`^[A-Za-z/]([-A-Za-z0-9/._() ]|:[0-9/])*$`)
	typedScalar = regexp.MustCompile(`^(?i:y|n|yes|no|on|off|true|false|null)$| $`)
)

// scalar returns text as YAML. Go's escapes are among YAML's.
func scalar(text string) string {
	if plainScalar.MatchString(text) && !typedScalar.MatchString(text) {
		return text
	}
	return strconv.Quote(text)
}

func writeRequest(q inspect.Question) [requestKeys]string {
	var headers flowMap
	values := map[string][]string{}
	for _, field := range q.Header {
		values[field.Name] = append(values[field.Name], field.Value)
	}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		headers.set(name, scalar(strings.Join(values[name], ",")))
	}
	claims := claim{}
	for _, text := range q.Claims {
		name, value, _ := strings.Cut(text, "=")
		claims.set(strings.Split(strings.Trim(name, "[]"), "]["), value)
	}
	return [...]string{
		fromKey: scalar(string(q.From)), methodKey: scalar(cmp.Or(q.Method, defaultMethod)), urlKey: scalar(q.URL),
		headersKey: headers.String(), claimsKey: claims.String(), clientKey: scalar(cmp.Or(q.Client, usualClient).String()),
	}
}

// claim has a value, or claims nested in it.
type claim struct {
	value  string
	nested map[string]claim
}

func (c *claim) set(path []string, value string) {
	if len(path) == 0 {
		c.value = scalar(value)
		return
	}
	if c.nested == nil {
		c.nested = map[string]claim{}
	}
	inner := c.nested[path[0]]
	inner.set(path[1:], value)
	c.nested[path[0]] = inner
}

func (c *claim) String() string {
	var nested flowMap
	for _, name := range slices.Sorted(maps.Keys(c.nested)) {
		inner := c.nested[name]
		nested.set(name, inner.String())
	}
	return cmp.Or(c.value, nested.String())
}

func writeExpectation(e expectation) string {
	var text strings.Builder
	literal := func(key, value string) {
		if value != "" {
			text.WriteString(entry(key, value))
		}
	}
	words := func(key, value string) {
		if value != "" {
			literal(key, scalar(value))
		}
	}
	words("outcome", string(e.outcome))
	words("route", e.route)
	if e.destinations != nil {
		var destinations []string
		for _, d := range e.destinations {
			destinations = append(destinations, writeDestination(d))
		}
		text.WriteString(entry("destinations", destinations...))
	}
	words("authority", e.authority)
	words("path", e.path)
	if e.timeout != nil {
		literal("timeout", describeTimeout(*e.timeout))
	}
	literal("allowed", optional(e.allowed))
	literal("status", number(e.status))
	words("location", e.location)
	literal("mtls", optional(e.mtls))
	return text.String()
}

func writeDestination(d destination) string {
	var m flowMap
	m.set("host", scalar(d.host))
	m.set("port", number(int(d.port)))
	if d.subset != nil {
		m.set("subset", scalar(*d.subset))
	}
	if d.percent != 0 {
		m.set("percent", strconv.FormatFloat(d.percent, 'f', -1, 64))
	}
	if d.missing {
		m.set("missing", "true")
	}
	if d.workloads != nil {
		var workloads []string
		for _, w := range d.workloads {
			workloads = append(workloads, writeWorkload(w))
		}
		m.set("workloads", list(workloads))
	}
	return m.String()
}

func writeWorkload(w workload) string {
	if w.verdict == (verdict{}) {
		return scalar(string(w.name))
	}
	var m flowMap
	m.set("name", scalar(string(w.name)))
	m.set("allowed", optional(w.allowed))
	m.set("mtls", optional(w.mtls))
	return m.String()
}
