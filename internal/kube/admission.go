package kube

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"mime"
	"net/http"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ServeReview answers one AdmissionReview, whose body may be up to limit bytes, with what admit says.
// It reports false if the request could not be read, and admit was not called.
func ServeReview(w http.ResponseWriter, r *http.Request, limit int64, admit func(*admissionv1.AdmissionRequest) *admissionv1.AdmissionResponse) bool {
	request, code, err := readReview(w, r, limit)
	if err != nil {
		http.Error(w, err.Error(), code)
		return false
	}
	response := admit(request)
	response.UID = request.UID
	w.Header().Set("Content-Type", "application/json")
	// If this cannot be written, the API server has gone, and goes by the webhook's failurePolicy.
	_ = json.NewEncoder(w).Encode(admissionv1.AdmissionReview{
		TypeMeta: metav1.TypeMeta{APIVersion: admissionv1.SchemeGroupVersion.String(), Kind: "AdmissionReview"},
		Response: response,
	})
	return true
}

// Refuse returns the answer that keeps an object out. Its status is not 422, on which kubectl apply
// --force would delete the version that is stored.
func Refuse(why string) *admissionv1.AdmissionResponse {
	return &admissionv1.AdmissionResponse{Result: &metav1.Status{
		Status: metav1.StatusFailure, Code: http.StatusBadRequest, Reason: metav1.StatusReasonBadRequest, Message: why,
	}}
}

// CheckValueCount refuses valid JSON with more than about limit values. Typed, even {} takes hundreds of bytes.
func CheckValueCount(text []byte, limit int) error {
	values, quoted := 0, false
	for i := 0; i < len(text); i++ {
		switch b := text[i]; {
		case b == '\\':
			i++
		case b == '"':
			quoted = !quoted
		case !quoted && (b == ',' || b == '[' || b == '{' && !bytes.HasPrefix(text[i:], []byte("{}"))):
			values++
		}
	}
	if values > limit {
		return fmt.Errorf("it has more than the limit of %d values", limit)
	}
	return nil
}

// readReview returns the request, or an HTTP status and the reason for it.
func readReview(w http.ResponseWriter, r *http.Request, limit int64) (*admissionv1.AdmissionRequest, int, error) {
	if r.Method != http.MethodPost {
		w.Header().Set("Allow", http.MethodPost)
		return nil, http.StatusMethodNotAllowed, errors.New("an AdmissionReview must be sent with POST")
	}
	if mediaType, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); mediaType != "application/json" {
		return nil, http.StatusUnsupportedMediaType, errors.New("an AdmissionReview must be sent as application/json")
	}
	var review admissionv1.AdmissionReview
	err := json.NewDecoder(http.MaxBytesReader(w, r.Body, limit)).Decode(&review)
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return nil, http.StatusRequestEntityTooLarge, fmt.Errorf("the AdmissionReview is larger than the limit of %d MiB", limit>>20)
	} else if err != nil {
		return nil, http.StatusBadRequest, fmt.Errorf("this is not an AdmissionReview: %w", err)
	}
	if review.APIVersion != admissionv1.SchemeGroupVersion.String() || review.Request == nil {
		return nil, http.StatusBadRequest, fmt.Errorf("this is not the request of an AdmissionReview of %s", admissionv1.SchemeGroupVersion)
	}
	return review.Request, http.StatusOK, nil
}
