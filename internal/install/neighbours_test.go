package install

import (
	"slices"
	"testing"

	"github.com/clewmesh/clew/internal/install/manifest"
	"github.com/clewmesh/clew/internal/kube"
)

// istio is what matters here of a default installation of Istio.
var istio = []string{
	"{apiVersion: v1, kind: Namespace, metadata: {name: istio-system}}",
	"{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: gateways.networking.istio.io, labels: {release: istio}}}",
	"{apiVersion: v1, kind: ConfigMap, metadata: {namespace: istio-system, name: istio, labels: {release: istio}}}",
	"{apiVersion: v1, kind: Secret, metadata: {namespace: istio-system, name: istio-ca-secret}}",
	"{apiVersion: v1, kind: ConfigMap, metadata: {namespace: default, name: istio-ca-root-cert}}",
	"{apiVersion: apps/v1, kind: Deployment, metadata: {namespace: istio-system, name: istiod, labels: {app: istiod, release: istio}}}",
	"{apiVersion: apps/v1, kind: Deployment, metadata: {namespace: istio-system, name: istio-ingressgateway, labels: {release: istio}}}",
	`{apiVersion: v1, kind: Service, metadata: {namespace: istio-system, name: istio-ingressgateway, labels: {release: istio}},
		spec: {selector: {app: istio-ingressgateway, istio: ingressgateway}}}`,
	`{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, metadata: {name: istio-sidecar-injector},
		webhooks: [{name: namespace.sidecar-injector.istio.io, namespaceSelector: {matchLabels: {istio-injection: enabled}}}]}`,
	// One that takes every pod, but is no injector of a mesh.
	"{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, metadata: {name: policy}, webhooks: [{name: all.policy.example}]}",
}

func TestNothingOfIstiosIsTakenOver(t *testing.T) {
	const revision, renamed = "revision=clew", "components.ingressGateways[0].name=edge"
	c := newCluster(t, istio...)
	before := c.keys()
	err := c.install()
	c.refuses(err, "ConfigMap istio-system/istio belongs to Istio; install beside it under a revision")
	c.refuses(err, "istio-sidecar-injector already injects the pods of namespaces labelled istio-injection=enabled")
	c.refuses(c.install(revision), "Deployment istio-system/istio-ingressgateway belongs to Istio; give Clew's gateway another name")
	c.refuses(c.install(revision, renamed), "Istio's Service istio-system/istio-ingressgateway would send traffic to the gateway edge")
	c.refuses(c.install(revision, "values.global.istioNamespace=mesh"), "Istio runs in istio-system, and a control plane in mesh would replace its root")

	c.must(c.install(revision, renamed, "components.ingressGateways[0].label.istio=edge"))
	c.uninstall("clew", true)
	for _, key := range before {
		if slices.Contains(c.writes, "apply "+key) || c.objects[key] == nil {
			t.Errorf("%s was touched", key)
		}
	}
	if c.objects["customresourcedefinitions//sidecars.networking.istio.io"] == nil {
		t.Error("a CRD that Istio lacked, and may use by now, is gone")
	}
}

func TestARevisionTakesAnothersGatewayOnlyWhenTold(t *testing.T) {
	c := newCluster(t)
	c.must(c.install(noCRDs))
	c.refuses(c.install(noCRDs, "revision=canary"), "belongs to Clew's revision default; move it to this one with --take-gateways")
	m, err := request(noCRDs, "revision=canary").Manifest()
	c.must(err)
	c.must(c.apply(m, true))
	c.uninstall("default", false)
	if moved := c.objects[gateway]; moved == nil || moved.GetLabels()[manifest.OwnerLabel] != "canary" {
		t.Errorf("the gateway is now %v", moved)
	}
}

func TestARevisionCannotMoveAwayFromItsCA(t *testing.T) {
	c := newCluster(t)
	c.must(c.install(noCRDs, "values.global.istioNamespace=mesh"))
	c.refuses(c.install(noCRDs), "revision default is installed in mesh, and cannot move to istio-system")
}

func TestATenantsConfigMapIsNotTakenForTheSettings(t *testing.T) {
	c := newCluster(t, `{apiVersion: v1, kind: ConfigMap, metadata: {namespace: default, name: clew, labels: {clew/installation: default}},
		data: {install: "{metadata: {annotations: {clew/format: '1'}}, spec: {hub: tenant.example/a}}"}}`)
	_, err := c.Amend(t.Context(), request())
	c.refuses(err, "this cluster has no Clew")
}

func TestWhatHelmInstalledIsLeftToHelm(t *testing.T) {
	c := newCluster(t, `{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding,
		metadata: {name: clew-control, labels: {clew/installation: default, app.kubernetes.io/managed-by: Helm}}, subjects: [{namespace: istio-system}]}`)
	c.refuses(c.install(), "change it with helm upgrade")
	_, err := c.PlanRemoval(t.Context(), kube.Installation{}, false)
	c.refuses(err, "remove it with helm uninstall")
	c.must(c.install("revision=canary"))
}
