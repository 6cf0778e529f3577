// Package diff shows a change of configuration as the requests that it affects.
package diff

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/inspect"
	"github.com/clewmesh/clew/internal/inspect/survey"
	"github.com/clewmesh/clew/internal/plan"
)

// Report is how two meshes differ. Its JSON is a contract with users' scripts.
type Report struct {
	// Changes are in order of kind, and then of cause.
	Changes []*Change `json:"changes"`
	// Unpaired are the requests that pass a gateway which only one side has. Their other answer is nil.
	Unpaired []*Change `json:"unpaired"`
	// Silent are the objects that differ, and that no change has been put down to.
	Silent []Edit `json:"silent"`
	// Gaps say where further changes may have been missed.
	Gaps []Gap `json:"gaps"`
}

// Differs reports whether any request fares differently.
func (r *Report) Differs() bool { return len(r.Changes)+len(r.Unpaired) > 0 }

// Change is a request that shows a change, and both answers to it.
type Change struct {
	From plan.WorkloadID `json:"from"`
	// OldFrom is set where the old answer is that of another gateway, which From is paired with.
	OldFrom plan.WorkloadID `json:"oldFrom,omitempty"`
	// Method is GET for a connection that is not HTTP, as it is for explain.
	Method   string            `json:"method"`
	URL      string            `json:"url"`
	Headers  map[string]string `json:"headers"`
	Claims   []string          `json:"claims,omitempty"`
	ClientIP string            `json:"clientIp,omitempty"`
	// Question is all of the above, as it is asked.
	Question inspect.Question `json:"-"`
	// Callers starts with From. It may be too long to print for each change.
	Callers []plan.WorkloadID `json:"-"`
	// OtherCallers counts those for whom such a request changes in the same way.
	OtherCallers int `json:"otherCallers"`

	Kind        Kind         `json:"kind"`
	Differences []Difference `json:"differences"`
	// Causes are the objects that differ and bear on it.
	Causes []Edit `json:"causes"`

	Old *inspect.Answer `json:"old"`
	New *inspect.Answer `json:"new"`

	group string
	odd   bool
}

// ByGroup orders changes by kind, the gravest first, and then by cause.
func ByGroup(a, b *Change) int { return cmp.Compare(a.group, b.group) }

// Gap is a place where the search was not exhaustive.
type Gap struct {
	Message string `json:"message"`
	At      string `json:"at,omitempty"`
}

type comparison struct {
	old, new *inspect.Mesh
	edits    map[config.Ref]Edit
	// fields has those that differ, for some of the edits.
	fields map[config.Ref][]config.Path

	changes []*Change
	// alike has each change by its likeness.
	alike map[string]*Change
	// shown has the callers and hosts for which there is a change.
	shown map[string]bool
	// previous has the differences of the request that was looked at last.
	previous []Difference
	err      error
}

// Compare finds the requests that two meshes answer differently.
func Compare(before, after *inspect.Mesh, pairs ...survey.Pair) (*Report, error) {
	c := &comparison{old: before, new: after, fields: map[config.Ref][]config.Path{}, alike: map[string]*Change{}, shown: map[string]bool{}}
	c.edits = editsBetween(before.Cluster().Given, after.Cluster().Given)
	gaps, err := survey.Differences(before, after, pairs, c.consider)
	if err = cmp.Or(err, c.err); err != nil {
		return nil, err
	}
	report := c.report()
	for _, gap := range slices.Concat(gaps, c.unheeded()) {
		at := cmp.Or(after.Cluster().Objects.Position(gap.Object, gap.Field), before.Cluster().Objects.Position(gap.Object, gap.Field))
		if gap.Object.Kind != "" {
			gap.Message = strings.TrimSuffix(fmt.Sprint(gap.Object, ": ", gap.Field), ": ") + ": " + gap.Message
		}
		report.Gaps = append(report.Gaps, Gap{gap.Message, at.String()})
	}
	return report, nil
}

func (c *comparison) consider(s survey.Sample) {
	q := s.Question
	_, authority, _ := inspect.SplitURL(q.URL)
	pair := string(q.From) + " " + authority
	differences := Differences(s.Answers[0], s.Answers[1])
	previous := c.previous
	if c.previous = differences; s.Again && !tellsMore(differences, previous) {
		return
	}
	// Few care how a request is passed through.
	s.Odd = s.Odd || !slices.ContainsFunc(s.Answers, func(a *inspect.Answer) bool { return a == nil || a.Outcome != inspect.Passthrough })
	if len(differences) == 0 || s.Odd && c.shown[pair] {
		return
	}
	c.shown[pair] = true
	earlier := q
	earlier.From = cmp.Or(s.OldFrom, q.From)
	change := &Change{
		From: q.From, OldFrom: s.OldFrom, Method: cmp.Or(q.Method, "GET"), URL: q.URL, Headers: map[string]string{}, Claims: q.Claims,
		Differences: differences, odd: s.Odd, Question: q,
		Old: c.explain(c.old, earlier, s.Answers[0]), New: c.explain(c.new, q, s.Answers[1]),
	}
	if c.err != nil {
		return
	}
	if key := change.likeness(authority); c.alike[key] != nil {
		change = c.alike[key]
	} else {
		c.alike[key], c.changes = change, append(c.changes, change)
	}
	change.Callers = append(change.Callers, s.Callers...)
}

// tellsMore reports whether some differences are about anything that the known ones are not.
func tellsMore(differences, known []Difference) bool {
	return slices.ContainsFunc(differences, func(d Difference) bool {
		return !slices.ContainsFunc(known, func(k Difference) bool { return k.What == d.What })
	})
}

// likeness is the same for changes of which one tells as much as all: those that differ alike, for
// requests that have come the same way as far as the difference.
func (c *Change) likeness(authority string) string {
	var key strings.Builder
	if fmt.Fprint(&key, authority, c.OldFrom, c.odd, c.Differences); c.atReceiver() {
		fmt.Fprint(&key, c.Method, c.URL, c.Claims, c.Question.Client)
	}
	for _, answer := range []*inspect.Answer{c.Old, c.New} {
		for _, step := range bearing(answer, c.Differences) {
			key.WriteString(" " + step.Object.Name + string(step.Field))
		}
	}
	return key.String()
}

func (c *Change) atReceiver() bool {
	return slices.ContainsFunc(c.Differences, func(d Difference) bool { return d.subject.receiver != "" })
}

// complete is for a change that has all of its callers.
func (c *comparison) complete(change *Change) {
	for _, field := range change.Question.Header {
		change.Headers[field.Name] = field.Value
	}
	if client := change.Question.Client; client.IsValid() {
		change.ClientIP = client.String()
	}
	others := slices.Compact(slices.Sorted(slices.Values(change.Callers)))
	others = slices.DeleteFunc(others, func(id plan.WorkloadID) bool { return id == change.From })
	change.Callers, change.OtherCallers = append([]plan.WorkloadID{change.From}, others...), len(others)
	change.Kind = kindOf(unlessStranded(c.old, change, change.Old), unlessStranded(c.new, change, change.New), change.Differences)
	change.Causes = c.causes(change)
	change.group = fmt.Sprint(slices.Index(Kinds(), change.Kind), change.Causes)
}

// explain returns an answer again, with its steps.
func (c *comparison) explain(mesh *inspect.Mesh, q inspect.Question, bare *inspect.Answer) *inspect.Answer {
	if bare == nil {
		return nil
	}
	answer, err := mesh.Explain(q)
	c.err = cmp.Or(c.err, err)
	return answer
}

func (c *comparison) report() *Report {
	for _, change := range c.changes {
		c.complete(change)
	}
	slices.SortStableFunc(c.changes, ByGroup)
	shown, blamed := map[string]bool{}, map[config.Ref]bool{}
	for _, change := range c.changes {
		for _, cause := range change.Causes {
			blamed[cause.Ref()] = blamed[cause.Ref()] || !change.odd
		}
		shown[change.group] = shown[change.group] || !change.odd
	}
	anyOrdinary := slices.ContainsFunc(c.changes, func(change *Change) bool { return !change.odd })
	// An odd request is worth showing only for a cause that no ordinary one shows, or if it gets past a policy.
	needless := func(change *Change) bool {
		known := anyOrdinary && !slices.ContainsFunc(change.Causes, func(cause Edit) bool { return !blamed[cause.Ref()] })
		return change.odd && (shown[change.group] || known && (change.Kind != NewlyAllowed || !change.atReceiver()))
	}
	report := &Report{Changes: []*Change{}, Unpaired: []*Change{}, Silent: []Edit{}, Gaps: []Gap{}}
	for _, change := range c.changes {
		switch {
		case needless(change):
		case change.Old == nil || change.New == nil:
			report.Unpaired = append(report.Unpaired, change)
		default:
			report.Changes = append(report.Changes, change)
		}
	}
	for ref, edit := range c.edits {
		if _, isCause := blamed[ref]; !isCause {
			report.Silent = append(report.Silent, edit)
		}
	}
	slices.SortFunc(report.Silent, byObject)
	return report
}
