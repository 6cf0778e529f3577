package inject

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/inject/tree"
	"github.com/clewmesh/clew/internal/printable"
)

// maxReviewSize leaves room for the largest object that an API server takes, 3 MiB, and its envelope.
const maxReviewSize = 4 << 20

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
		request, code, err := readReview(w, r)
		if err != nil {
			observe(Refused)
			http.Error(w, err.Error(), code)
			return
		}
		response, outcome := current().admit(request)
		response.UID = request.UID
		observe(outcome)
		w.Header().Set("Content-Type", "application/json")
		// If this cannot be written, the API server has gone, and refuses the pod by itself.
		_, _ = io.WriteString(w, toJSON(admissionv1.AdmissionReview{
			TypeMeta: metav1.TypeMeta{APIVersion: admissionv1.SchemeGroupVersion.String(), Kind: "AdmissionReview"},
			Response: response,
		}))
	})
}

// readReview returns the request, or an HTTP status and the reason for it.
func readReview(w http.ResponseWriter, r *http.Request) (*admissionv1.AdmissionRequest, int, error) {
	if r.Method != http.MethodPost {
		w.Header().Set("Allow", http.MethodPost)
		return nil, http.StatusMethodNotAllowed, errors.New("an AdmissionReview must be sent with POST")
	}
	if mediaType, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); mediaType != "application/json" {
		return nil, http.StatusUnsupportedMediaType, errors.New("an AdmissionReview must be sent as application/json")
	}
	var review admissionv1.AdmissionReview
	err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxReviewSize)).Decode(&review)
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return nil, http.StatusRequestEntityTooLarge, fmt.Errorf("the AdmissionReview is larger than the limit of %d MiB", maxReviewSize>>20)
	} else if err != nil {
		return nil, http.StatusBadRequest, fmt.Errorf("this is not an AdmissionReview: %w", err)
	}
	if review.APIVersion != admissionv1.SchemeGroupVersion.String() || review.Request == nil {
		return nil, http.StatusBadRequest, fmt.Errorf("this is not the request of an AdmissionReview of %s", admissionv1.SchemeGroupVersion)
	}
	return review.Request, http.StatusOK, nil
}

func (in Injector) admit(request *admissionv1.AdmissionRequest) (*admissionv1.AdmissionResponse, Outcome) {
	response := &admissionv1.AdmissionResponse{Allowed: true}
	// A pod's containers cannot change once it exists.
	if request.Operation != admissionv1.Create || request.Kind.Group != "" || request.Kind.Kind != "Pod" {
		return response, Skipped
	}
	patch, warnings, err := in.patch(request)
	if err != nil {
		return &admissionv1.AdmissionResponse{Result: &metav1.Status{
			Status: metav1.StatusFailure, Code: http.StatusBadRequest, Reason: metav1.StatusReasonBadRequest, Message: err.Error(),
		}}, Refused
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
