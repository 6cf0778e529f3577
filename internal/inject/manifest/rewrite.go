package manifest

import (
	"encoding/json"
	"errors"
	"slices"

	"istio.io/api/annotation"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/config/files"
	"github.com/clewmesh/clew/internal/inject"
	"github.com/clewmesh/clew/internal/inject/tree"
	"github.com/clewmesh/clew/internal/inject/yamledit"
)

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
			want = r.replace(want, steps, w.Pod, pod)
			if w.Kind == "CronJob" {
				want = r.unmarkJob(want, steps[:slices.Index(steps, "jobTemplate")+1], w, pod)
			}
		}
	}
	return yamledit.Change{Have: have, Want: want}
}

// replace returns a document with a change made to the pod, or the template, that the steps lead to.
func (r *rewriter) replace(doc *tree.Value, steps []string, before, after *corev1.Pod) *tree.Value {
	template, err := tree.Rebase(doc.Get(steps...), before, after)
	if r.fail(err); template == nil {
		return doc
	}
	return doc.With(steps, template)
}

// unmarkJob takes off a CronJob's jobTemplate the labels and annotations that istioctl puts there, and
// not on the pod, once the sidecar that they describe is gone.
func (r *rewriter) unmarkJob(doc *tree.Value, job []string, w files.Workload, pod *corev1.Pod) *tree.Value {
	marked := corev1.Pod{Spec: w.Pod.Spec}
	metadata := doc.Get(job...).Get("metadata")
	if metadata.Get("annotations", annotation.SidecarStatus.Name) == nil || equality.Semantic.DeepEqual(w.Pod.Spec, pod.Spec) ||
		json.Unmarshal(metadata.AppendJSON(nil), &marked.ObjectMeta) != nil {
		return doc
	}
	unmarked, err := inject.Remove(&marked, w.Name)
	if err != nil {
		return doc // they do no harm where they are
	}
	return r.replace(doc, job, &corev1.Pod{ObjectMeta: marked.ObjectMeta}, &corev1.Pod{ObjectMeta: unmarked.ObjectMeta})
}

// workload returns what a workload's pod becomes, or nil.
func (r *rewriter) workload(doc files.Document, w files.Workload) *corev1.Pod {
	if len(w.Errors) > 0 {
		r.errs = append(r.errs, w.Errors...)
		return nil
	}
	note := func(field config.Path, message string) Note {
		return Note{doc.Position(w.At + "." + field), w.String() + message}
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
