package provision

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/clewmesh/clew/internal/bootstrap"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/inject"
)

// template returns the whole pod, so that it starts while the webhook is down, and an upgrade rolls it.
// It names none of the listeners' ports, so that a new listener rolls nothing.
func (b blueprint) template(grace *int64) (corev1.PodTemplateSpec, []config.Flaw, error) {
	annotated, err := b.inject(config.PassedPodAnnotations(b.Gateway), grace)
	if err == nil && !b.trusted {
		err = b.guardAnnotations(annotated.Pod.Spec, grace)
	}
	if err != nil {
		return corev1.PodTemplateSpec{}, nil, err
	}
	return corev1.PodTemplateSpec{ObjectMeta: annotated.Pod.ObjectMeta, Spec: annotated.Pod.Spec}, annotated.Warnings, nil
}

func (b blueprint) inject(annotations map[string]string, grace *int64) (inject.Result, error) {
	result, err := b.injector.Gateway(&corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Labels: merged(config.PassedLabels(b.Gateway), b.ownLabels()), Annotations: annotations},
		Spec: corev1.PodSpec{
			ServiceAccountName:            b.Account,
			AutomountServiceAccountToken:  new(false),
			TerminationGracePeriodSeconds: grace,
			SecurityContext: &corev1.PodSecurityContext{
				RunAsNonRoot:   new(true),
				SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
			},
			Containers: []corev1.Container{{Name: bootstrap.ProxyContainer, Ports: []corev1.ContainerPort{
				{Name: "metrics", ContainerPort: bootstrap.StatusPort, Protocol: corev1.ProtocolTCP},
				{Name: statusPortName, ContainerPort: bootstrap.HealthPort, Protocol: corev1.ProtocolTCP},
			}}},
		},
	}, b.Name)
	if err != nil {
		return result, ParametersError{err}
	}
	return result, nil
}
