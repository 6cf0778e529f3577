// Package manifest injects the workloads of files, and leaves all else in them as it was written.
package manifest

import (
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/config/files"
	"github.com/clewmesh/clew/internal/inject"
)

const knativeService config.Kind = "Service.serving.knative.dev"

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

// Inject gives every workload that takes a proxy one that is up to date. Mesh-wide settings,
// RuntimeClasses and Namespaces in the input win over those of the injector.
func Inject(input files.Input, injector inject.Injector) (Output, error) {
	read, sources, err := files.LoadFiles(input)
	if err != nil {
		return Output{}, err
	}
	if mesh, given := read.Objects[config.MeshRef()].(*config.Mesh); given {
		injector.Mesh = mesh.Spec
	}
	if injector.Surroundings, err = newSurroundings(read.Objects, sources, injector.Surroundings); err != nil {
		return Output{}, err
	}
	return rewrite(sources, func(w files.Workload) (inject.Result, error) {
		namespace := read.Objects[config.Ref{Kind: config.KindNamespace, Name: w.Namespace}]
		switch {
		case w.Pod == nil:
			return inject.Result{Skipped: "Clew does not know this kind and version, so only the webhook can inject its pods"}, nil
		case namespace != nil && namespace.Metadata().Labels[config.InjectionLabel] == "disabled":
			return inject.Result{Skipped: "its Namespace is labelled " + config.InjectionLabel + ": disabled"}, nil
		}
		result, err := injector.Refresh(w.Pod, nameOf(w))
		if w.Kind == knativeService && result.Skipped == "" {
			result.Warnings = append(result.Warnings, config.Flaw{Message: "Knative may refuse the sidecar in a template; the webhook can inject its pods instead"})
		}
		return result, err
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
