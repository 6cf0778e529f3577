package inject_test

import (
	"strings"
	"testing"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/clewmesh/clew/internal/inject"
	"github.com/clewmesh/clew/internal/kube"
)

// asked returns the revision of each webhook that the API server would call, with two side by side.
func asked(t *testing.T, everyNamespace bool, namespace, pod string) string {
	t.Helper()
	matches := func(written *metav1.LabelSelector, list string) bool {
		selector, err := metav1.LabelSelectorAsSelector(written)
		set, badList := labels.ConvertSelectorToLabelsMap(list)
		if err != nil || badList != nil {
			t.Fatal(err, badList)
		}
		return selector.Matches(set)
	}
	var revisions []string
	for _, revision := range []kube.Revision{"", "canary"} {
		for _, hook := range inject.Webhooks(kube.Installation{Namespace: "istio-system", Revision: revision}, everyNamespace) {
			if matches(hook.NamespaceSelector, namespace) && matches(hook.ObjectSelector, pod) {
				revisions = append(revisions, revision.String())
			}
		}
	}
	return strings.Join(revisions, " and ")
}

func TestExactlyOneWebhookIsAskedWhereInjectionIsDue(t *testing.T) {
	const optIn, optOut, canary = "sidecar.istio.io/inject=true", "sidecar.istio.io/inject=false", "istio.io/rev=canary"
	pods := []string{"", optIn, optOut, canary, canary + "," + optIn, canary + "," + optOut, "istio.io/rev=default"}
	for namespace, wants := range map[string][]string{
		"":                                  {"", "default", "", "canary", "canary", "", "default"},
		"istio-injection=enabled":           {"default", "default", "", "default", "default", "", "default"},
		"istio-injection=enabled," + canary: {"default", "default", "", "default", "default", "", "default"},
		"istio.io/rev=default":              {"default", "default", "", "default", "default", "", "default"},
		canary:                              {"canary", "canary", "", "canary", "canary", "", "canary"},
		"istio.io/rev=other":                {"", "", "", "", "", "", ""},
		"istio-injection=disabled":          {"", "", "", "", "", "", ""},
		"istio-injection=true," + canary:    {"", "", "", "", "", "", ""},
	} {
		for i, pod := range pods {
			what, want := "namespace {"+namespace+"}, pod {"+pod+"}", wants[i]
			same(t, what, want, asked(t, false, namespace, pod))
			if namespace == "" && pod == "" {
				want = "default"
			}
			same(t, what+", in a mesh of every namespace", want, asked(t, true, namespace, pod))
		}
	}
}

func TestWhatTheControlPlaneNeedsNeverWaitsForIt(t *testing.T) {
	for _, label := range []string{"team=platform", "istio-injection=enabled", "istio.io/rev=canary"} {
		for _, pod := range []string{"app=clew-control", "app=clew-control,istio.io/rev=canary,sidecar.istio.io/inject=false"} {
			same(t, pod+" in "+label, "", asked(t, true, label, pod))
		}
		same(t, "kube-system with "+label, "", asked(t, true, label+","+corev1.LabelMetadataName+"=kube-system", "sidecar.istio.io/inject=true"))
	}
}

func TestAPodThatCannotBeInjectedIsNeverRunBare(t *testing.T) {
	for _, hook := range inject.Webhooks(kube.Installation{Namespace: "mesh", Revision: "canary"}, true) {
		same(t, hook.Name, admissionregistrationv1.Fail, *hook.FailurePolicy)
		same(t, hook.Name, *decode[admissionregistrationv1.WebhookClientConfig](t, "service: {namespace: mesh, name: clew-control-canary, path: /inject, port: 443}"), hook.ClientConfig)
	}
}
