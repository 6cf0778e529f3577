package inject

import (
	"fmt"

	"github.com/clewmesh/clew/internal/config"
)

const maxWarnings = 50

// report gathers all that is wrong with a pod, so that its author can put it right in one go.
type report struct {
	refusal   Refusal
	warnings  []config.Flaw
	bypassers []config.Path
}

func (r *report) refuse(field config.Path, message string) {
	r.refusal = append(r.refusal, config.Flaw{Field: field, Message: message})
}

func (r *report) warn(field config.Path, message string) {
	switch {
	case len(r.warnings) < maxWarnings:
		r.warnings = append(r.warnings, config.Flaw{Field: field, Message: message})
	case len(r.warnings) == maxWarnings:
		r.warnings = append(r.warnings, config.Flaw{Field: field, Message: fmt.Sprintf("there are more warnings than the limit of %d", maxWarnings)})
	}
}

func (r *report) refuseAnnotation(name, value string, cause error) {
	r.refusal = append(r.refusal, badAnnotation(name, value, cause)...)
}

func (r *report) warnOfAnnotation(name, message string) {
	r.warn(annotationPath(name), "annotation "+name+" "+message)
}

func badAnnotation(name, value string, cause error) Refusal {
	const longest = 200
	shown := fmt.Sprintf("%.*q", longest, value)
	if len(value) > longest {
		shown += "…"
	}
	return Refusal{{Field: annotationPath(name), Message: fmt.Sprintf("annotation %s cannot be %s: %v", name, shown, cause)}}
}

func annotationPath(name string) config.Path { return config.Path("metadata.annotations").Field(name) }
