//go:build e2e

package e2e

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	policyv1 "k8s.io/api/policy/v1"
)

func TestPodsOfTheMeshAreAutoscaledAndCanBeDrained(t *testing.T) {
	clew(t, "install", "--set", "tag=e2e")
	explainFailure(t, system)
	// So that the next install(t) finds what it expects.
	t.Cleanup(func() {
		kubectl(t, "-n", system, "scale", "deployment/istio-ingressgateway", "--replicas=1")
		kubectl(t, "-n", system, "scale", "deployment/clew-control", "--replicas=2")
	})
	deployments := []string{"clew-control", "istio-ingressgateway"}
	for _, name := range deployments {
		eventually(t, func() error {
			// There are no metrics here, but Kubernetes has found what to scale.
			autoscaler := get[autoscalingv2.HorizontalPodAutoscaler](t, "-n", system, "hpa", name)
			return unless(*autoscaler.Spec.MinReplicas == 1 && autoscaler.Spec.MaxReplicas == 5 && autoscaler.Status.CurrentReplicas > 0, "%+v", autoscaler)
		})
	}

	// A lone replica may go. Of two, one may, and the other only once that has been replaced.
	awaitBudget := func(name string, replicas int32) {
		eventually(t, func() error {
			budget := get[policyv1.PodDisruptionBudget](t, "-n", system, "pdb", name).Status
			return unless(budget.ExpectedPods == replicas && budget.DesiredHealthy == replicas-1 && budget.DisruptionsAllowed == 1, "%s: %+v", name, budget)
		})
	}
	awaitBudget("istio-ingressgateway", 1)
	lone := pods(t, system, "istio=ingressgateway")[0].Name
	try(fmt.Sprintf(`{"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": %q}}`, lone),
		"kubectl", "create", "--raw", "/api/v1/namespaces/"+system+"/pods/"+lone+"/eviction", "-f", "-").must(t)

	for _, name := range deployments {
		kubectl(t, "-n", system, "scale", "deployment/"+name, "--replicas=2")
	}
	clew(t, "upgrade", "--set", "tag=e2e-next")
	for _, name := range deployments {
		deployment := get[appsv1.Deployment](t, "-n", system, "deployment", name)
		if image := deployment.Spec.Template.Spec.Containers[0].Image; *deployment.Spec.Replicas != 2 || !strings.HasSuffix(image, ":e2e-next") {
			t.Errorf("%s has %d replicas of %s", name, *deployment.Spec.Replicas, image)
		}
		awaitBudget(name, 2)
	}
}

func TestPodsReserveWhatStatusSaysAndCheckReadsTheirControllers(t *testing.T) {
	n := inSharedMesh(t)
	class := "heavy-" + n.name
	t.Cleanup(func() { try("", "kubectl", "delete", "runtimeclass", class) })
	n.apply(fmt.Sprintf("{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: %s}, handler: crun, overhead: {podFixed: {cpu: 30m, memory: 20Mi}}}", class))
	web := workload{name: "web", container: "resources: {requests: {cpu: 40m, memory: 16Mi}}"}
	autoscaler := func(metrics string) string {
		return "{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: web}, spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}, maxReplicas: 2, metrics: [" + metrics + "]}}"
	}
	n.apply(web.account(), autoscaler(""),
		strings.Replace(web.deployment(), "serviceAccountName:", "runtimeClassName: "+class+", serviceAccountName:", 1),
		fmt.Sprintf(`{apiVersion: batch/v1, kind: Job, metadata: {name: later}, spec: {suspend: true,
			podFailurePolicy: {rules: [{action: FailJob, onExitCodes: {operator: In, values: [137]}}]}, template: %s}}`, workload{name: "later"}.template("restartPolicy: Never")))
	n.awaitRollout("deployment/web")

	name := n.pod("web").Name
	eventually(t, func() error { return unless(n.proxies()[name].Reserves != nil, "%s is not listed", name) })
	wantParts(t, clew(t, "status", "-n", n.name), "95m (40m+25m+30m)", "68Mi (16Mi+32Mi+20Mi)")
	reserves := n.proxies()[name].Reserves
	if row := fmt.Sprintf(`%s +%s \S+ +\S+ \S+ +%s `, name, &reserves.CPU.Total, &reserves.Memory.Total); !regexp.MustCompile(row).MatchString(kubectl(t, "describe", "nodes")) {
		t.Errorf("the node has no row like %s", row)
	}

	findings := clew(t, "check", "-n", n.name)
	wantParts(t, findings, "[AutoscalerSkewed]", "together use 52m, not when the app uses 32m", "[ExitCodeAmbiguous]", "add containerName: app")
	// The cluster takes the metric as it is printed.
	n.apply(autoscaler(regexp.MustCompile(`\{type: ContainerResource.*\}`).FindString(findings)))
	if findings := clew(t, "check", "-n", n.name); strings.Contains(findings, "Autoscaler") {
		t.Errorf("with the fix: %s", findings)
	}
}
