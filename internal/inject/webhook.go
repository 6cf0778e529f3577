package inject

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/inject/tree"
	"github.com/clewmesh/clew/internal/kube"
	"github.com/clewmesh/clew/internal/printable"
)

// maxReviewSize leaves room for the largest object that an API server takes, 3 MiB, and its envelope.
const maxReviewSize = 4 << 20

// maxValues leaves a pod room for thousands of variables.
const maxValues = 50_000

// Outcome is what the webhook did with a pod.
type Outcome string

// The outcomes.
const (
	Injected Outcome = "injected"
	// Skipped is for a pod that takes no proxy, or has Clew's already.
	Skipped Outcome = "skipped"
	// Refused is also for a request that cannot be read.
	Refused Outcome = "refused"
)

// Webhook returns the handler that answers the API server's AdmissionReviews. It calls current and
// observe once for each, from any goroutine.
func Webhook(current func() Injector, observe func(Outcome)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		outcome := Refused
		kube.ServeReview(w, r, maxReviewSize, func(request *admissionv1.AdmissionRequest) (response *admissionv1.AdmissionResponse) {
			response, outcome = current().admit(request)
			return response
		})
		observe(outcome)
	})
}

func (in Injector) admit(request *admissionv1.AdmissionRequest) (*admissionv1.AdmissionResponse, Outcome) {
	response := &admissionv1.AdmissionResponse{Allowed: true}
	// A pod's containers cannot change once it exists.
	if request.Operation != admissionv1.Create || request.Kind.Group != "" || request.Kind.Kind != "Pod" {
		return response, Skipped
	}
	patch, warnings, err := in.patch(request)
	if err != nil {
		return kube.Refuse(err.Error()), Refused
	}
	for _, warning := range warnings {
		// The API server drops a warning that has a control character.
		response.Warnings = append(response.Warnings, "clew: "+printable.Line(warning.Message))
	}
	if len(patch) == 0 {
		return response, Skipped
	}
	response.PatchType, response.Patch = new(admissionv1.PatchTypeJSONPatch), []byte(toJSON(patch))
	return response, Injected
}

func (in Injector) patch(request *admissionv1.AdmissionRequest) ([]tree.Operation, []config.Flaw, error) {
	if err := kube.CheckValueCount(request.Object.Raw, maxValues); err != nil {
		return nil, nil, fmt.Errorf("the pod cannot be read: %w", err)
	}
	var pod corev1.Pod
	written, err := tree.ParseJSON(request.Object.Raw)
	if err = cmp.Or(err, json.Unmarshal(request.Object.Raw, &pod)); err != nil {
		return nil, nil, fmt.Errorf("the pod cannot be read: %w", err)
	}
	pod.Namespace = cmp.Or(pod.Namespace, request.Namespace)
	result, err := in.Inject(&pod, config.OwnerName(&pod.ObjectMeta))
	if err != nil {
		return nil, nil, err
	}
	wanted, err := tree.Rebase(written, &pod, result.Pod)
	if err != nil {
		return nil, nil, err
	}
	return tree.Patch(written, wanted), result.Warnings, nil
}
