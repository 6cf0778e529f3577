// Package manifest injects the workloads of files, and leaves all else in them as it was written.
package manifest

import (
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/config/files"
	"github.com/clewmesh/clew/internal/inject"
	"github.com/clewmesh/clew/internal/inject/tree"
	"github.com/clewmesh/clew/internal/inject/yamledit"
)

// Output is the files as one stream of documents.
type Output struct {
	Text string
	// Notes say which workloads were passed over, and what the others ask for in vain.
	Notes []Note
}

// Note is a remark on a place in a file.
type Note struct {
	At      config.Position
	Message string
}

func (n Note) String() string { return n.At.String() + ": " + n.Message }

// Inject gives every workload that takes a proxy one that is up to date. Mesh-wide settings in the input
// win over those of the injector.
func Inject(input files.Input, injector inject.Injector) (Output, error) {
	read, sources, err := files.LoadFiles(input)
	if err != nil {
		return Output{}, err
	}
	if mesh, given := read.Objects[config.MeshRef()].(*config.Mesh); given {
		injector.Mesh = mesh.Spec
	}
	return rewrite(sources, func(w files.Workload) (inject.Result, error) {
		namespace := read.Objects[config.Ref{Kind: config.KindNamespace, Name: w.Namespace}]
		switch {
		case w.Pod == nil:
			return inject.Result{Skipped: "Clew does not know this kind and version, so only the webhook can inject its pods"}, nil
		case namespace != nil && namespace.Metadata().Labels[inject.NamespaceLabel] == "disabled":
			return inject.Result{Skipped: "its Namespace is labelled " + inject.NamespaceLabel + ": disabled"}, nil
		}
		return injector.Refresh(w.Pod, nameOf(w))
	})
}

// Remove takes Clew's or Istio's proxy out of every workload.
func Remove(input files.Input) (Output, error) {
	_, sources, err := files.LoadFiles(input)
	if err != nil {
		return Output{}, err
	}
	return rewrite(sources, func(w files.Workload) (result inject.Result, err error) {
		if w.Pod != nil {
			result.Pod, err = inject.Remove(w.Pod, nameOf(w))
		}
		return result, err
	})
}

func nameOf(w files.Workload) string {
	if w.Kind == "Pod" {
		return config.OwnerName(&w.Pod.ObjectMeta)
	}
	return w.Name
}

// rewriter changes the pods of documents, and gathers all that there is to say of them.
type rewriter struct {
	// change may return no pod for a workload that it leaves alone.
	change func(files.Workload) (inject.Result, error)
	notes  []Note
	errs   []error
}

func rewrite(sources []files.File, change func(files.Workload) (inject.Result, error)) (Output, error) {
	r := rewriter{change: change}
	var out stream
	for _, file := range sources {
		changes := make([]yamledit.Change, len(file.Documents))
		for i, doc := range file.Documents {
			changes[i] = r.document(doc)
		}
		if len(r.errs) == 0 {
			r.fail(out.add(file, changes))
		}
	}
	if len(r.errs) > 0 {
		return Output{}, errors.Join(r.errs...)
	}
	return Output{Text: out.String(), Notes: r.notes}, nil
}

func (r *rewriter) fail(err error) {
	if err != nil {
		r.errs = append(r.errs, err)
	}
}

func (r *rewriter) document(doc files.Document) yamledit.Change {
	have, err := tree.ParseJSON(doc.JSON)
	if err != nil {
		r.fail(&files.Error{At: doc.Position(""), Cause: err.Error()})
	}
	want := have
	for _, w := range doc.Workloads {
		if pod := r.workload(doc, w); pod != nil && len(r.errs) == 0 {
			steps := slices.Collect(w.At.Steps())
			template, err := tree.Rebase(have.Get(steps...), w.Pod, pod)
			if r.fail(err); template != nil {
				want = want.With(steps, template)
			}
		}
	}
	return yamledit.Change{Have: have, Want: want}
}

// workload returns what a workload's pod becomes, or nil.
func (r *rewriter) workload(doc files.Document, w files.Workload) *corev1.Pod {
	if len(w.Errors) > 0 {
		r.errs = append(r.errs, w.Errors...)
		return nil
	}
	note := func(field config.Path, message string) Note {
		return Note{doc.Position(w.At + "." + field), w.Ref.String() + message}
	}
	if w.Pod != nil {
		w.Pod.Namespace = w.Namespace
	}
	result, err := r.change(w)
	if refusal, refused := errors.AsType[inject.Refusal](err); refused {
		for _, flaw := range refusal {
			failure := note(flaw.Field, ": "+flaw.Message)
			r.fail(&files.Error{At: failure.At, Cause: failure.Message})
		}
	} else {
		r.fail(err)
	}
	if result.Skipped != "" {
		r.notes = append(r.notes, note("", " is not injected: "+result.Skipped))
	}
	for _, warning := range result.Warnings {
		r.notes = append(r.notes, note(warning.Field, ": "+warning.Message))
	}
	return result.Pod
}
