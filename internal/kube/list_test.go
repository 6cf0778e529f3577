package kube

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

func serveJSON(t *testing.T, handler http.HandlerFunc) kubernetes.Interface {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		handler(w, r)
	}))
	t.Cleanup(server.Close)
	return kubernetes.NewForConfigOrDie(Configure(&rest.Config{Host: server.URL}, "test"))
}

func TestAListGoesOnPastThrottlingAndAnExpiredToken(t *testing.T) {
	for offered, want := range map[string][]string{"fresh": {"a", "b"}, "": {"a"}} {
		throttled := false
		client := serveJSON(t, func(w http.ResponseWriter, r *http.Request) {
			const page = `{"kind": "PodList", "apiVersion": "v1", "metadata": {"continue": %q}, "items": [{"metadata": {"name": %q}}]}`
			switch token := r.URL.Query().Get("continue"); {
			case !throttled:
				throttled = true
				w.Header().Set("Retry-After", "0")
				w.WriteHeader(http.StatusTooManyRequests)
			case token == "":
				fmt.Fprintf(w, page, "old", "a")
			case token == "old":
				w.WriteHeader(http.StatusGone)
				fmt.Fprintf(w, `{"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": 410, "reason": "Expired", "metadata": {"continue": %q}}`, offered)
			default:
				fmt.Fprintf(w, page, "", "b")
			}
		})
		var got []string
		err := Each(t.Context(), client.CoreV1().Pods("").List, metav1.ListOptions{}, func(pod *corev1.Pod) { got = append(got, pod.Name) })
		if !slices.Equal(got, want) || (err == nil) != (offered != "") || err != nil && !apierrors.IsResourceExpired(err) {
			t.Errorf("with the token %q on offer: got %v and %v", offered, got, err)
		}
	}
}
