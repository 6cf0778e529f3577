package manifest

import (
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/clewmesh/clew/internal/bootstrap"
	"github.com/clewmesh/clew/internal/install/crd"
	"github.com/clewmesh/clew/internal/kube"
	"github.com/clewmesh/clew/internal/signer"
)

// clusterRules are the control plane's rights everywhere. docs/install.md says what each is for.
// Kubernetes cannot limit create by name, so that verb has rules of its own.
func clusterRules(installation kube.Installation) []rbacv1.PolicyRule {
	rules := []rbacv1.PolicyRule{
		allow("list", "watch").on("", "configmaps", "namespaces", "nodes", "pods", "secrets", "services"),
		allow("list", "watch").on("discovery.k8s.io", "endpointslices"),
		allow("list", "watch").on("node.k8s.io", "runtimeclasses"),
		allow("list").on("apiextensions.k8s.io", "customresourcedefinitions"),
		allow("create").on("authentication.k8s.io", "tokenreviews"),
		allow("create").on("events.k8s.io", "events"),
		allow("create").on("", "configmaps"),
		allow("update").named(bootstrap.RootsConfigMap).on("", "configmaps"),
		allow("list", "watch", "update").named(installation.Injector()).on("admissionregistration.k8s.io", "mutatingwebhookconfigurations"),
		allow("list", "watch", "update").named(installation.Validator()).on("admissionregistration.k8s.io", "validatingwebhookconfigurations"),
	}
	var resources, statuses []string
	kinds := crd.Kinds()
	for i, kind := range kinds {
		resources, statuses = append(resources, kind.Plural), append(statuses, kind.Plural+"/status")
		if i == len(kinds)-1 || kinds[i+1].Group != kind.Group {
			rules = append(rules, allow("list", "watch").on(kind.Group, resources...), allow("patch").on(kind.Group, statuses...))
			resources, statuses = nil, nil
		}
	}
	return append(rules, routingRules()...)
}

// routingRules are for Gateway API's kinds and for Ingress.
func routingRules() []rbacv1.PolicyRule {
	const gatewayAPI, networking = "gateway.networking.k8s.io", "networking.k8s.io"
	resources := []string{"backendtlspolicies", "gatewayclasses", "gateways", "grpcroutes", "httproutes", "listenersets", "tcproutes", "tlsroutes"}
	var statuses []string
	for _, resource := range resources {
		statuses = append(statuses, resource+"/status")
	}
	return []rbacv1.PolicyRule{
		allow("list", "watch").on(gatewayAPI, append(resources, "referencegrants")...),
		allow("patch").on(gatewayAPI, statuses...),
		allow("create").on(gatewayAPI, "gatewayclasses"),
		allow("list", "watch").on(networking, "ingressclasses", "ingresses"),
		allow("patch").on(networking, "ingresses/status"),
	}
}

// deployingRules are the further rights that deploying Gateways calls for.
func deployingRules() []rbacv1.PolicyRule {
	manage := allow("get", "list", "watch", "create", "patch", "delete")
	return []rbacv1.PolicyRule{
		allow("get").on("", "configmaps"),
		manage.on("", "serviceaccounts", "services"),
		manage.on("apps", "deployments"),
		manage.on("autoscaling", "horizontalpodautoscalers"),
		manage.on("policy", "poddisruptionbudgets"),
	}
}

// MarkingRule is the further right that ambient mode calls for: to note on a pod that it is captured.
func MarkingRule() rbacv1.PolicyRule { return allow("patch").on("", "pods") }

// signerRules are the further rights that an outside CA calls for.
func signerRules(outside signer.Settings) (rules []rbacv1.PolicyRule) {
	const group = "certificates.k8s.io"
	if outside.On() {
		rules = append(rules, allow("create", "get", "list", "delete").on(group, "certificatesigningrequests"))
	}
	if outside.Approve {
		rules = append(rules, allow("update").on(group, "certificatesigningrequests/approval"), allow("approve").named(outside.Names()...).on(group, "signers"))
	}
	return rules
}

// namespaceRules are the control plane's rights in its own namespace.
func namespaceRules(installation kube.Installation) []rbacv1.PolicyRule {
	return []rbacv1.PolicyRule{
		allow("create").on("", "secrets"),
		allow("get").named(kube.CASecrets()...).on("", "secrets"),
		allow("update").named(kube.LastCASecret).on("", "secrets"),
		allow("create").on("coordination.k8s.io", "leases"),
		allow("get", "update").named(installation.Control()).on("coordination.k8s.io", "leases"),
	}
}

// grant is a rule that is being written.
type grant rbacv1.PolicyRule

func allow(verbs ...string) grant { return grant{Verbs: verbs} }

func (g grant) named(names ...string) grant {
	g.ResourceNames = names
	return g
}

func (g grant) on(group string, resources ...string) rbacv1.PolicyRule {
	g.APIGroups, g.Resources = []string{group}, resources
	return rbacv1.PolicyRule(g)
}

// rights returns the roles and their bindings.
func rights(installation kube.Installation, optional []rbacv1.PolicyRule) []Typed {
	name := installation.Control()
	everywhere, own := metav1.ObjectMeta{Name: name}, metav1.ObjectMeta{Name: name, Namespace: installation.Namespace}
	account := []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Name: name, Namespace: installation.Namespace}}
	role := func(kind string) rbacv1.RoleRef {
		return rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: kind, Name: name}
	}
	return []Typed{
		&rbacv1.ClusterRole{ObjectMeta: everywhere, Rules: append(clusterRules(installation), optional...)},
		&rbacv1.ClusterRoleBinding{ObjectMeta: everywhere, Subjects: account, RoleRef: role("ClusterRole")},
		&rbacv1.Role{ObjectMeta: own, Rules: namespaceRules(installation)},
		&rbacv1.RoleBinding{ObjectMeta: own, Subjects: account, RoleRef: role("Role")},
	}
}

// viewing returns what clew status, tap and top need: accounts with no rights, whose tokens stand for
// the whole mesh, and a way to the control plane. That way is open to every user, as the port is to
// every pod, since it shows nothing without a token.
func viewing(installation kube.Installation) []Typed {
	account := func(name string) *corev1.ServiceAccount {
		return &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: installation.Namespace, Name: name}, AutomountServiceAccountToken: new(false)}
	}
	way := metav1.ObjectMeta{Namespace: installation.Namespace, Name: installation.Revision.Qualify("clew-reach")}
	return []Typed{
		account(installation.Viewer()),
		account(installation.Tapper()),
		&rbacv1.Role{ObjectMeta: way, Rules: []rbacv1.PolicyRule{allow("get").named(installation.ProxyName()).on("", "services/proxy")}},
		&rbacv1.RoleBinding{
			ObjectMeta: way, RoleRef: rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "Role", Name: way.Name},
			Subjects: []rbacv1.Subject{{APIGroup: rbacv1.GroupName, Kind: rbacv1.GroupKind, Name: "system:authenticated"}},
		},
	}
}
