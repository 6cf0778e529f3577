package files

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/clewmesh/clew/internal/config"
)

// File is one that was read, for a command that writes it out again.
type File struct {
	Name string
	// Text is in UTF-8 with no byte-order marks, and otherwise as it was written.
	Text      []byte
	Documents []Document
}

// Document is one of a file's.
type Document struct {
	config.Source
	// JSON is the document as the API server would receive it.
	JSON      []byte
	Workloads []Workload
}

// Workload is an object that makes pods.
type Workload struct {
	config.Ref
	// At is the path in the document of the pod or its template.
	At config.Path
	// Pod has the template's metadata and spec. It is nil for a kind that Clew does not know, but
	// that looks as if it had a template.
	Pod *corev1.Pod
	// Errors are for the fields that could not be read.
	Errors []error
}

// LoadFiles is [Load], and also returns the files as they were written, in order.
func LoadFiles(in Input) (Result, []File, error) {
	var read []File
	result, err := NewLoader(in).load(func(r *reader, name string, data []byte) error {
		file := File{Name: name}
		file.Text, _ = recode(data) // parse reports it
		err := parse(name, data, func(doc document) error {
			file.Documents = append(file.Documents, r.source(doc))
			return r.document(doc)
		})
		read = append(read, file)
		return err
	})
	return result, read, err
}

// Parse returns the documents of a text, without their workloads.
func Parse(name string, text []byte) (documents []Document, err error) {
	err = parse(name, text, func(doc document) error {
		documents = append(documents, Document{Source: doc, JSON: doc.root.appendJSON(nil)})
		return nil
	})
	return documents, err
}

func (r *reader) source(doc document) Document {
	source := Document{Source: doc, JSON: doc.root.appendJSON(nil)}
	_ = eachObject(doc, "", func(m *manifest, at config.Path) error {
		if workload, ok := r.workload(m, at); ok {
			source.Workloads = append(source.Workloads, workload)
		}
		return nil
	})
	return source
}

func (r *reader) workload(m *manifest, at config.Path) (Workload, bool) {
	template, known := m.podTemplate()
	known = known || m.group == "" && m.meta.Kind == "Pod"
	m.qualifyKind()
	if !known && (m.meta.Kind == "" || m.root.get("spec").get("template").get("spec").get("containers") == nil) {
		return Workload{}, false
	}
	r.metadata(m)
	workload := Workload{Ref: m.meta.Ref, At: at}
	if !known {
		return workload, true
	}
	for step := range template.Steps() {
		workload.At = workload.At.Field(step)
	}
	pod := decode[corev1.PodTemplateSpec](m, template)
	workload.Pod = &corev1.Pod{ObjectMeta: pod.ObjectMeta, Spec: pod.Spec}
	for i, flaw := range m.meta.Flaws {
		// A Pod's labels are read twice, and may be found wrong twice.
		if !slices.Contains(m.meta.Flaws[:i], flaw) {
			cause := fmt.Sprintf("%s: %s", workload.Ref, strings.TrimSpace(string(flaw.Field)+" "+flaw.Message))
			workload.Errors = append(workload.Errors, &Error{m.Position(flaw.Field), cause})
		}
	}
	return workload, true
}
