// Package admission is the validating webhook. It keeps out of a cluster what clew check calls
// InvalidSpec, in the same words.
package admission

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/config/files"
	"github.com/clewmesh/clew/internal/config/validate"
	"github.com/clewmesh/clew/internal/kube"
	"github.com/clewmesh/clew/internal/printable"
)

const (
	// maxReviewSize leaves room for two versions of the largest object that an API server takes, 3 MiB.
	maxReviewSize = 7 << 20
	// maxValues is above what fits, with any meaning, in the 1.5 MiB that etcd stores.
	maxValues = 250_000
	// maxLines bounds a refusal, and the warnings.
	maxLines = 20
)

// Outcome is what the webhook did with a resource.
type Outcome string

// The outcomes.
const (
	Admitted Outcome = "admitted"
	// Skipped is for a request that is not this control plane's to judge.
	Skipped Outcome = "skipped"
	// Refused is also for a request that cannot be read.
	Refused Outcome = "refused"
)

// Webhook answers the API server's AdmissionReviews. It calls its functions from any goroutine.
type Webhook struct {
	Revision kube.Revision
	// Primary reports whether this revision is the one that judges resources which name none.
	Primary func() bool
	// Observe is called once for each request.
	Observe func(Outcome)
}

func (h Webhook) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	outcome := Refused
	kube.ServeReview(w, r, maxReviewSize, func(request *admissionv1.AdmissionRequest) (response *admissionv1.AdmissionResponse) {
		response, outcome = h.admit(request)
		return response
	})
	h.Observe(outcome)
}

func (h Webhook) admit(request *admissionv1.AdmissionRequest) (*admissionv1.AdmissionResponse, Outcome) {
	allowed := &admissionv1.AdmissionResponse{Allowed: true}
	if !writesResource(request) {
		return allowed, Skipped
	}
	next, err := read(request.Object.Raw, request.Namespace)
	if err != nil {
		return kube.Refuse("the resource cannot be read: " + printable.Line(err.Error())), Refused
	}
	if !h.judges(kube.Revision(next.Metadata().Labels[kube.RevisionLabel])) {
		return allowed, Skipped
	}
	flaws, ref := validate.Flaws(next.Object), next.Metadata().Ref
	// What was stored while nobody judged it must still be able to lose a finalizer or gain a label.
	if stored, err := read(request.OldObject.Raw, request.Namespace); err == nil && bytes.Equal(stored.spec, next.spec) {
		if flaws = without(flaws, validate.Flaws(stored.Object)); len(flaws) == 0 {
			return allowed, Admitted
		}
	}
	if len(flaws) > 0 {
		return kube.Refuse(strings.Join(describe(ref, flaws, config.InvalidSpec), "\n")), Refused
	}
	allowed.Warnings = describe(ref, validate.Unsupported(next.Object), config.Unsupported)
	return allowed, Admitted
}

func writesResource(request *admissionv1.AdmissionRequest) bool {
	return (request.Operation == admissionv1.Create || request.Operation == admissionv1.Update) && request.SubResource == "" &&
		slices.ContainsFunc(config.IstioKinds(), func(k config.CustomKind) bool {
			return k.Group == request.Kind.Group && string(k.Kind) == request.Kind.Kind
		})
}

func (h Webhook) judges(labelled kube.Revision) bool {
	if labelled == "" {
		return h.Primary()
	}
	return labelled.String() == h.Revision.String()
}

// version is a resource, before or after a write.
type version struct {
	config.Object
	// spec can be compared, since an API server writes JSON with its keys in order.
	spec json.RawMessage
}

// read leaves out the metadata that has no bearing on the mesh, of which a newer cluster may have more.
func read(text []byte, namespace string) (version, error) {
	if err := kube.CheckValueCount(text, maxValues); err != nil {
		return version{}, err
	}
	var bare struct {
		metav1.TypeMeta
		Metadata struct {
			Name        string            `json:"name"`
			Namespace   string            `json:"namespace"`
			Labels      map[string]string `json:"labels"`
			Annotations map[string]string `json:"annotations"`
		} `json:"metadata"`
		Spec json.RawMessage `json:"spec"`
	}
	if err := json.Unmarshal(text, &bare); err != nil {
		return version{}, err
	}
	bare.Metadata.Namespace = cmp.Or(bare.Metadata.Namespace, namespace)
	text, err := json.Marshal(bare)
	if err != nil {
		return version{}, err
	}
	object, err := files.Decode(text)
	return version{object, bare.Spec}, err
}

func without(flaws, known []config.Flaw) []config.Flaw {
	isKnown := make(map[config.Flaw]bool, len(known))
	for _, flaw := range known {
		isKnown[flaw] = true
	}
	return slices.DeleteFunc(slices.Clone(flaws), func(flaw config.Flaw) bool { return isKnown[flaw] })
}

// describe returns a line for each flaw, as clew check prints it but for the severity, which kubectl adds.
func describe(ref config.Ref, flaws []config.Flaw, reason config.Reason) (lines []string) {
	flaws = slices.SortedStableFunc(slices.Values(flaws), func(a, b config.Flaw) int { return cmp.Compare(a.Field, b.Field) })
	for _, flaw := range flaws[:min(len(flaws), maxLines)] {
		finding := config.Finding{Reason: reason, Object: ref, Field: flaw.Field, Message: flaw.Message}
		// The API server drops a warning that has a control character.
		lines = append(lines, printable.Line(strings.TrimPrefix(finding.String(), ": ")))
	}
	if len(flaws) > maxLines {
		lines = append(lines, fmt.Sprintf("and %d more, which clew check lists", len(flaws)-maxLines))
	}
	return lines
}
