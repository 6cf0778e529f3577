package render

import (
	"github.com/clewmesh/clew/internal/check"
	"github.com/clewmesh/clew/internal/config"
)

// JSON is a report as scripts get it.
type JSON struct {
	Findings   []jsonFinding    `json:"findings"`
	Unreadable []jsonUnreadable `json:"unreadable,omitempty"`
	Suppressed int              `json:"suppressed,omitempty"`
}

type jsonFinding struct {
	Severity config.Severity `json:"severity"`
	Reason   config.Reason   `json:"reason"`
	Message  string          `json:"message"`
	jsonField
	Fix     string      `json:"fix,omitempty"`
	Related jsonRelated `json:"related,omitzero"`
}

type jsonField struct {
	Kind      config.Kind `json:"kind"`
	Namespace string      `json:"namespace"`
	Name      string      `json:"name"`
	Field     config.Path `json:"field"`
	At        string      `json:"at"`
	Column    int         `json:"column,omitempty"`
	Template  string      `json:"template,omitempty"`
}

type jsonRelated struct {
	Message string `json:"message"`
	jsonField
}

type jsonUnreadable struct {
	Message string `json:"message"`
	At      string `json:"at"`
}

// NewJSON returns the value to encode for a report.
func NewJSON(report check.Report) JSON {
	field := func(ref config.Ref, path config.Path, place check.Place) jsonField {
		return jsonField{ref.Kind.Written(), ref.Namespace, ref.Name, path, place.String(), place.Column, place.Template}
	}
	out := JSON{Findings: []jsonFinding{}, Suppressed: report.Suppressed}
	for _, e := range report.Entries {
		related := jsonRelated{e.Related.Note, field(e.Related.Object, e.Related.Field, e.RelatedPlace)}
		out.Findings = append(out.Findings, jsonFinding{e.Severity, e.Reason, e.Message, field(e.Object, e.Field, e.Place), e.Mend, related})
	}
	for _, failure := range report.Unreadable {
		out.Unreadable = append(out.Unreadable, jsonUnreadable{failure.Cause, failure.At.String()})
	}
	return out
}
