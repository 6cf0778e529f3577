package inject

import (
	"slices"

	"istio.io/api/label"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/kube"
)

// requirements must all hold of a set of labels.
type requirements = []metav1.LabelSelectorRequirement

// Webhooks returns the webhooks by which the API server asks an installation to inject. Selectors
// cannot say "or", so there is one for each way of asking, and no pod matches two, of any revisions.
// everyNamespace has the default revision also take the namespaces that carry no label.
func Webhooks(installation kube.Installation, everyNamespace bool) []admissionregistrationv1.MutatingWebhook {
	optIn := label.SidecarInject.Name
	ourRevision := equals(kube.RevisionLabel, installation.Revision.String())
	notOptedOut := notIn(optIn, "false")
	unlabelled := requirements{absent(config.InjectionLabel), absent(kube.RevisionLabel)}

	hooks := []admissionregistrationv1.MutatingWebhook{
		webhook(installation, "rev.namespace", requirements{ourRevision, absent(config.InjectionLabel)}, requirements{notOptedOut}),
		webhook(installation, "rev.object", unlabelled, requirements{ourRevision, notOptedOut}),
	}
	if !installation.Revision.IsDefault() {
		return hooks
	}
	hooks = append(hooks,
		webhook(installation, "namespace", requirements{equals(config.InjectionLabel, "enabled")}, requirements{notOptedOut}),
		webhook(installation, "object", unlabelled, requirements{equals(optIn, "true"), absent(kube.RevisionLabel)}),
	)
	if everyNamespace {
		hooks = append(hooks, webhook(installation, "auto", unlabelled, requirements{absent(optIn), absent(kube.RevisionLabel)}))
	}
	return hooks
}

func webhook(installation kube.Installation, name string, namespace, pod requirements) admissionregistrationv1.MutatingWebhook {
	return admissionregistrationv1.MutatingWebhook{
		Name: name + ".inject.clew.mesh",
		ClientConfig: admissionregistrationv1.WebhookClientConfig{Service: &admissionregistrationv1.ServiceReference{
			Namespace: installation.Namespace,
			Name:      installation.Control(),
			Path:      new(kube.InjectPath),
			Port:      new(int32(kube.WebhookServicePort)),
		}},
		Rules: []admissionregistrationv1.RuleWithOperations{{
			Operations: []admissionregistrationv1.OperationType{admissionregistrationv1.Create},
			Rule:       admissionregistrationv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"pods"}},
		}},
		// A pod that cannot be injected is refused, never run bare. So the pods that the control plane
		// needs in order to start, Kubernetes' own included, must not wait for it.
		FailurePolicy:     new(admissionregistrationv1.Fail),
		NamespaceSelector: &metav1.LabelSelector{MatchExpressions: slices.Concat(namespace, requirements{notIn(corev1.LabelMetadataName, systemNamespaces()...)})},
		ObjectSelector:    &metav1.LabelSelector{MatchExpressions: slices.Concat(pod, requirements{notIn(kube.AppLabel, kube.ControlApp)})},

		SideEffects:             new(admissionregistrationv1.SideEffectClassNone),
		ReinvocationPolicy:      new(admissionregistrationv1.NeverReinvocationPolicy),
		AdmissionReviewVersions: []string{"v1"},
		TimeoutSeconds:          new(int32(10)),
	}
}

func equals(key, value string) metav1.LabelSelectorRequirement {
	return metav1.LabelSelectorRequirement{Key: key, Operator: metav1.LabelSelectorOpIn, Values: []string{value}}
}

func notIn(key string, values ...string) metav1.LabelSelectorRequirement {
	return metav1.LabelSelectorRequirement{Key: key, Operator: metav1.LabelSelectorOpNotIn, Values: values}
}

func absent(key string) metav1.LabelSelectorRequirement {
	return metav1.LabelSelectorRequirement{Key: key, Operator: metav1.LabelSelectorOpDoesNotExist}
}
