package files

import (
	networkingv1 "k8s.io/api/networking/v1"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/suggest"
)

// ingressReader returns the reader for an Ingress or an IngressClass, or nil.
func ingressReader(m *manifest) objectReader {
	if m.meta.Kind != config.KindIngress && m.meta.Kind != config.KindIngressClass &&
		(m.group != networkingv1.GroupName || !m.mendKind("Kubernetes", []config.Kind{config.KindIngress, config.KindIngressClass})) {
		return nil
	}
	if _, near := suggest.Closest(m.group, []string{networkingv1.GroupName}); !near && m.group != "extensions" && m.group != "" {
		return nil
	}
	if m.version == "v1beta1" {
		m.fail("apiVersion", "must be networking.k8s.io/v1: Kubernetes has not served v1beta1 since 1.22")
	} else if m.group != networkingv1.GroupName || m.version != "v1" {
		m.fail("apiVersion", "must be networking.k8s.io/v1")
	}
	if m.meta.Kind == config.KindIngressClass {
		return readTyped[networkingv1.IngressClassSpec]
	}
	return readTyped[networkingv1.IngressSpec]
}
