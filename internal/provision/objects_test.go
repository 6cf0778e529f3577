package provision

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/client-go/kubernetes/fake"
	"sigs.k8s.io/yaml"

	"github.com/clewmesh/clew/internal/compile/gatewayapi"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/virtual"
)

func build(t *testing.T, o Order, configMaps ...runtime.Object) ([]object, error) {
	p, err := readParameters(t.Context(), fake.NewSimpleClientset(configMaps...).CoreV1(), "istio-system", o)
	if err != nil {
		return nil, err
	}
	objects, _, err := blueprint{o, p, injector("", "1")}.objects()
	return objects, err
}

func find[O object](objects []object) (none O) {
	for _, o := range objects {
		if found, ok := o.(O); ok {
			return found
		}
	}
	return none
}

func wantYAML[T any](t *testing.T, got T, text string) {
	t.Helper()
	var want T
	if err := yaml.UnmarshalStrict([]byte(text), &want); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func wantRefusal(t *testing.T, err error, words string) {
	t.Helper()
	if _, ok := errors.AsType[ParametersError](err); !ok || !strings.Contains(err.Error(), words) {
		t.Errorf("got %v, want bad parameters with %q", err, words)
	}
}

func TestAGatewayGetsIstiosNamesAndLabels(t *testing.T) {
	objects := must(build(t, order("spec: {addresses: [{value: 192.0.2.7}]}")))
	if len(objects) != 3 {
		t.Errorf("there are %d objects", len(objects))
	}
	wantYAML(t, find[*corev1.Service](objects), `
apiVersion: v1
kind: Service
metadata:
  namespace: shop
  name: edge-istio
  labels:
    gateway.networking.k8s.io/gateway-name: edge
    gateway.networking.k8s.io/gateway-class-name: istio
    gateway.istio.io/managed: istio.io-gateway-controller
  annotations: {clew/revision: default}
  ownerReferences: [{apiVersion: gateway.networking.k8s.io/v1, kind: Gateway, name: edge, uid: first, controller: true}]
spec:
  type: LoadBalancer
  loadBalancerIP: 192.0.2.7
  ipFamilyPolicy: PreferDualStack
  selector: {gateway.networking.k8s.io/gateway-name: edge}
  ports:
  - {name: status-port, port: 15021, targetPort: 15021, protocol: TCP, appProtocol: tcp}
  - {name: web, port: 80, targetPort: 80, protocol: TCP, appProtocol: http}`)
}

func TestThePodIsWholeAndHasNoPrivileges(t *testing.T) {
	deployment := find[*appsv1.Deployment](must(build(t, order(""))))
	pod := deployment.Spec.Template
	proxy := pod.Spec.Containers[0]
	got := fmt.Sprintln(deployment.Spec.Replicas, pod.Labels["sidecar.istio.io/inject"], pod.Annotations["clew/revision"],
		pod.Spec.ServiceAccountName, *pod.Spec.AutomountServiceAccountToken, proxy.Image, proxy.Args, proxy.StartupProbe.PeriodSeconds)
	if want := "<nil> false default edge-istio false registry.example/clew-proxy:1 [proxy router] 1\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	wantYAML(t, pod.Spec.SecurityContext, `{runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}, sysctls: [{name: net.ipv4.ip_unprivileged_port_start, value: "0"}]}`)
	wantYAML(t, proxy.SecurityContext, `{runAsUser: 1337, runAsGroup: 1337, runAsNonRoot: true, privileged: false,
		allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}`)
}

func TestFilesAreTakenToHaveThePodThatAClusterGets(t *testing.T) {
	const own = "metadata: {labels: {team: a, gateway.networking.k8s.io/other: b}, annotations: {proxy.istio.io/config: 'concurrency: 3', owner: a}}, "
	for _, infrastructure := range []string{"", "infrastructure: {labels: {tier: edge}, annotations: {owner: b}}, "} {
		o := order(own + "spec: {" + infrastructure + "listeners: [{name: web, port: 80, protocol: HTTP}]}")
		deployed := find[*appsv1.Deployment](must(build(t, o))).Spec.Template
		assumed := config.All[*config.Workload](virtual.New(config.Set{o.Gateway.Ref: o.Gateway}).Objects)[0].Spec
		for _, key := range []string{"team", "tier", "gateway.networking.k8s.io/other", "proxy.istio.io/config", "owner"} {
			if got, want := assumed.Labels[key]+assumed.Annotations[key], deployed.Labels[key]+deployed.Annotations[key]; got != want {
				t.Errorf("with %q, %s is taken to be %q, and is %q", infrastructure, key, got, want)
			}
		}
	}
}

func TestALongNameIsMadeFitAndStillLeadsToItsGateway(t *testing.T) {
	o := order("metadata: {name: " + strings.Repeat("a.", 100) + "a}")
	objects := must(build(t, o))
	for _, made := range objects {
		if flaws := validation.ValidateObjectMetaAccessor(made, true, validation.NameIsDNS1035Label, field.NewPath("metadata")); len(flaws) > 0 {
			t.Error(flaws)
		}
	}
	pod := &config.Workload{Meta: config.Meta{Ref: config.Ref{Namespace: "shop"}}, Spec: config.NewPodSpec(&find[*appsv1.Deployment](objects).Spec.Template)}
	if got, _ := config.GatewayOf(pod); got != o.Gateway.Ref {
		t.Errorf("its pods are those of %s", got)
	}
}

func TestANewListenerRollsNoPod(t *testing.T) {
	o := order("")
	before := find[*appsv1.Deployment](must(build(t, o)))
	o.Ports = append(o.Ports, gatewayapi.Port{Name: "status-port", Number: 443, Protocol: config.HTTPS})
	objects := must(build(t, o))
	if diff := cmp.Diff(before, find[*appsv1.Deployment](objects)); diff != "" {
		t.Error(diff)
	}
	if ports := find[*corev1.Service](objects).Spec.Ports; len(ports) != 2 || ports[1].Port != 443 {
		t.Errorf("a listener's name must win over the status port's: %v", ports)
	}
}

func TestInfrastructureTakesThePlaceOfTheGatewaysOwnMetadata(t *testing.T) {
	const own = `metadata: {labels: {from: gateway, also: gateway}, annotations: {from: gateway, sidecar.istio.io/proxyCPU: 300m,
		kubectl.kubernetes.io/last-applied-configuration: x, gateway.istio.io/name-override: door, gateway.istio.io/service-account: porter,
		networking.istio.io/service-type: ClusterIP}}, `
	for text, want := range map[string]string{
		own: "gateway gateway gateway",
		own + `spec: {infrastructure: {labels: {from: spec, gateway.networking.k8s.io/gateway-name: other}, annotations: {from: spec}}}`: "spec  spec",
	} {
		objects := must(build(t, order(text)))
		pod := find[*appsv1.Deployment](objects).Spec.Template
		for _, o := range append(objects, &corev1.Pod{ObjectMeta: pod.ObjectMeta}) {
			labels, annotations := o.GetLabels(), o.GetAnnotations()
			if got := labels["from"] + " " + labels["also"] + " " + annotations["from"]; got != want ||
				labels["gateway.networking.k8s.io/gateway-name"] != "edge" || annotations[corev1.LastAppliedConfigAnnotation] != "" {
				t.Errorf("%T has %v and %v, want %q", o, labels, annotations, want)
			}
		}
		service := find[*corev1.Service](objects)
		if got := fmt.Sprintln(service.Name, service.Spec.Type, pod.Spec.ServiceAccountName, pod.Spec.Containers[0].Resources.Requests.Cpu()); got != "door ClusterIP porter 300m\n" {
			t.Error(got)
		}
	}
}

func TestAGatewaysPatchesGoOverThoseOfItsClass(t *testing.T) {
	objects := must(build(t, order(withParameters),
		defaults("clew", "podDisruptionBudget", ""),
		defaults("istio", "deployment", "spec: {replicas: 2, minReadySeconds: 7}", "horizontalPodAutoscaler", "spec: {maxReplicas: 5}"),
		patches("deployment", "spec: {replicas: 3, template: {spec: {terminationGracePeriodSeconds: 90}}}",
			"service", "spec: {type: NodePort, ports: [{port: 15021, $patch: delete}, {port: 80, nodePort: 30080}]}")))
	deployment := find[*appsv1.Deployment](objects).Spec
	if *deployment.Replicas != 3 || deployment.MinReadySeconds != 7 || len(objects) != 4 {
		t.Errorf("%d objects, and %+v", len(objects), deployment)
	}
	if variables := fmt.Sprint(deployment.Template.Spec.Containers[0].Env); !strings.Contains(variables, `"1m30s"`) {
		t.Errorf("the proxy is not told of its grace: %s", variables)
	}
	wantYAML(t, find[*corev1.Service](objects).Spec.Ports, "[{name: web, port: 80, targetPort: 80, nodePort: 30080, protocol: TCP, appProtocol: http}]")
	wantYAML(t, find[*autoscalingv2.HorizontalPodAutoscaler](objects).Spec, "{scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: edge-istio}, maxReplicas: 5}")
}

func TestBadParametersAreNamed(t *testing.T) {
	for _, c := range []struct{ gateway, key, patch, want string }{
		{"spec: {infrastructure: {parametersRef: {group: '', kind: Secret, name: own}}}", "service", "", "must name a ConfigMap"},
		{"spec: {infrastructure: {parametersRef: {group: '', kind: ConfigMap, name: lost}}}", "service", "", "lost, which does not exist"},
		{"metadata: {annotations: {networking.istio.io/service-type: ExternalName}}", "service", "", "must be LoadBalancer"},
		{"metadata: {annotations: {sidecar.istio.io/proxyCPU: much}}", "service", "", "proxyCPU"},
		{withParameters, "deploymnet", "", `did you mean "deployment"`},
		{withParameters, "deployment", "spec: {replica: 2}", `shop/own, key deployment: unknown field "spec.replica"`},
		{withParameters, "deployment", "spec: {replicas: two}", "replicas"},
		{withParameters, "deployment", "[", "yaml"},
		{withParameters, "deployment", "- a", "key deployment"},
		{withParameters, "deployment", podPatch("containers: [{name: [a]}, {name: [a]}]"), "key deployment"},
		{withParameters, "deployment", "$patch: delete", "metadata"},
		{withParameters, "service", "kind: Secret", "kind"},
		{withParameters, "service", "metadata: {namespace: kube-system}", "metadata"},
		{withParameters, "serviceAccount", "metadata: {name: admin}", "metadata"},
		{withParameters, "serviceAccount", "metadata: {ownerReferences: null}", "metadata"},
		{withParameters, "serviceAccount", "metadata: {labels: {gateway.istio.io/managed: null}}", "metadata"},
	} {
		_, err := build(t, order(c.gateway), patches(c.key, c.patch))
		wantRefusal(t, err, c.want)
	}
}

func TestOnlyATrustedGatewayGainsPowers(t *testing.T) {
	trusting := defaults("istio")
	trusting.Annotations = map[string]string{trustAnnotation: "true"}
	for _, c := range []struct{ key, patch, field string }{
		{"deployment", proxyPatch("image: registry.example/mine"), "spec.template.spec.containers[0].image"},
		{"deployment", proxyPatch("command: [sh]"), "command"},
		{"deployment", proxyPatch("securityContext: {privileged: true}"), "privileged"},
		{"deployment", proxyPatch("ports: [{containerPort: 80, hostPort: 80}]"), "ports"},
		{"deployment", proxyPatch("env: [{name: CLEW_PROXY, value: '{}'}]"), "env"},
		{"deployment", proxyPatch("env: [{name: A, valueFrom: {secretKeyRef: {name: a, key: a}}}]"), "env"},
		{"deployment", proxyPatch("livenessProbe: {exec: {command: [a]}}"), "livenessProbe"},
		{"deployment", proxyPatch("readinessProbe: {httpGet: {host: elsewhere.example}}"), "readinessProbe"},
		{"deployment", proxyPatch("lifecycle: {preStop: {exec: {command: [a]}}}"), "lifecycle"},
		{"deployment", podPatch("containers: [{name: more, image: a}]"), "containers"},
		{"deployment", podPatch("initContainers: [{name: more, image: a}]"), "initContainers"},
		{"deployment", podPatch("volumes: [{name: node, hostPath: {path: /}}]"), "volumes"},
		{"deployment", podPatch("hostNetwork: true"), "hostNetwork"},
		{"deployment", podPatch("automountServiceAccountToken: null"), "automountServiceAccountToken"},
		{"service", "spec: {externalIPs: [192.0.2.1]}", "spec.externalIPs"},
		{"service", "spec: {selector: {app: db}}", "spec.selector"},
		{"horizontalPodAutoscaler", "spec: {scaleTargetRef: {name: db}}", "spec.scaleTargetRef.name"},
		{"podDisruptionBudget", "spec: {selector: null}", "spec.selector"},
	} {
		_, err := build(t, order(withParameters), patches(c.key, c.patch))
		wantRefusal(t, err, c.field)
		wantRefusal(t, err, trustAnnotation)
		_, trusted := build(t, order(withParameters), patches(c.key, c.patch), trusting)
		_, byClass := build(t, order(withParameters), patches(c.key, "metadata: {labels: {a: b}}"), defaults("istio", c.key, c.patch))
		if err := errors.Join(trusted, byClass); err != nil {
			t.Errorf("%s: %v", c.patch, err)
		}
	}
	for annotation, field := range map[string]string{
		"sidecar.istio.io/proxyImage: registry.example/mine":                "image",
		`sidecar.istio.io/userVolume: '{"a": {"hostPath": {"path": "/"}}}'`: "volumes",
	} {
		o := order("metadata: {annotations: {" + annotation + "}}")
		_, err := build(t, o)
		wantRefusal(t, err, field)
		must(build(t, o, trusting))
	}
}

func TestAnyGatewayMaySizeAndPlaceItsPods(t *testing.T) {
	o := order("metadata: {annotations: {sidecar.istio.io/logLevel: debug, sidecar.istio.io/proxyImageType: debug}}, " + withParameters)
	pod := find[*appsv1.Deployment](must(build(t, o, patches("deployment", podPatch(`nodeSelector: {pool: edge}, tolerations: [{operator: Exists}],
		priorityClassName: high, dnsConfig: {options: [{name: ndots, value: "1"}]}, containers: [{name: istio-proxy, resources: {limits: {cpu: null}},
		env: [{name: GOGC, value: "50"}], ports: [{containerPort: 80}], readinessProbe: {periodSeconds: 2}, lifecycle: {preStop: {sleep: {seconds: 5}}}}]`))))).Spec.Template.Spec
	if proxy := pod.Containers[0]; pod.NodeSelector["pool"] != "edge" || len(proxy.Resources.Limits) != 1 || proxy.ReadinessProbe.PeriodSeconds != 2 {
		t.Errorf("%+v", pod)
	}
}

func TestAPodOnItsNodesNetworkTunesNothing(t *testing.T) {
	pod := find[*appsv1.Deployment](must(build(t, order(""), defaults("istio", "deployment", podPatch("hostNetwork: true"))))).Spec.Template.Spec
	if len(pod.SecurityContext.Sysctls) > 0 {
		t.Error(pod.SecurityContext.Sysctls)
	}
}
