package operator

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/install/tree"
	"github.com/clewmesh/clew/internal/kube"
	"github.com/clewmesh/clew/internal/suggest"
)

// judge finds what types cannot rule out. What only Kubernetes knows is left to its dry run.
type judge struct {
	*Settings
	notes *tree.Notes
}

func (j judge) failf(path config.Path, format string, args ...any) {
	j.notes.Failf(j.Source.Position(path), path, format, args...)
}

func (j judge) ignoreIf(condition bool, path config.Path, why string) {
	if condition {
		j.notes.Ignore(j.Source.Position(path), path, why)
	}
}

// text returns the scalar at a path, or "".
func (j judge) text(path config.Path) string {
	if n := j.Source.Get(path); n != nil {
		return n.Text
	}
	return ""
}

func (j judge) all() {
	j.names()
	j.switches()
	j.images("", "values.global", "components.pilot", "values.pilot")
	j.controlPlane()
	j.injection()
	j.nodeAgent()
	j.ambient()
	taken := map[string]config.Path{j.Installation.Namespace + "/" + j.Installation.Control(): "the control plane"}
	for _, gateway := range j.Gateways {
		id := gateway.Namespace + "/" + gateway.Name
		if other, ok := taken[id]; ok {
			j.failf(gateway.Path.Field("name"), "%s is also the name of %s", id, other)
		}
		taken[id] = gateway.Path
		j.gateway(gateway)
	}
}

func (j judge) names() {
	for _, path := range []config.Path{"revision", "values.revision", "values.global.istioNamespace", "components.pilot.namespace"} {
		j.label(path)
	}
	if over := len(j.Installation.Control()) - validation.DNS1035LabelMaxLength; over > 0 {
		j.failf("revision", "is %d characters too long to be part of a Service's name", over)
	}
	for _, name := range []config.Path{"hub", "tag", "revision"} {
		winner := "values.global." + name
		if name == "revision" {
			winner = "values." + name
		}
		j.ignoreIf(j.text(name) != "" && j.text(winner) != "" && j.text(name) != j.text(winner), name, string(winner)+" wins")
	}
	j.ignoreIf(j.Namespace != "" && j.Namespace != j.Installation.Namespace, "namespace", "as in Istio, values.global.istioNamespace says where to install")
}

func (j judge) label(path config.Path) {
	if name := j.text(path); name != "" && len(validation.IsDNS1123Label(name)) > 0 {
		j.failf(path, "%q must be at most 63 lower-case letters, digits and dashes, with no dash at either end", name)
	}
}

func (j judge) switches() {
	const always = "every installation has its control plane; to add a gateway, list it among that installation's settings"
	if isFalse(j.Components.Pilot.Enabled) {
		j.failf("components.pilot.enabled", always)
	}
	if isFalse(j.Values.Pilot.Enabled) {
		j.failf("values.pilot.enabled", always)
	}
	j.ignoreIf(isTrue(j.Components.IstiodRemote.Enabled), "components.istiodRemote.enabled", "the control plane runs in this cluster")
}

var (
	hubPattern = regexp.MustCompile(`^([a-zA-Z0-9][a-zA-Z0-9._-]*|\[[0-9a-fA-F:]+\])(:[0-9]+)?(/[a-z0-9][a-z0-9._-]*)*$`)
	tagPattern = regexp.MustCompile(`^\w[\w.-]{0,127}(@sha256:[0-9a-f]{64})?$`)
)

// images judges the hub and the tag below each path.
func (j judge) images(paths ...config.Path) {
	for _, path := range paths {
		switch hub, at := j.text(path.Field("hub")), path.Field("hub"); {
		case hub != "" && !hubPattern.MatchString(hub):
			j.failf(at, "%q must be a registry and a path, such as registry.example/mesh, with no scheme, tag or final slash", hub)
		case strings.HasSuffix(hub, "/istio") || strings.HasSuffix(hub, "/istio-release"):
			j.notes.Warnings = append(j.notes.Warnings, tree.Note{At: j.Source.Position(at), Field: at, Message: "this looks like the place of Istio's images, but must be that of Clew's"})
		}
		if tag := j.text(path.Field("tag")); tag != "" && !tagPattern.MatchString(tag) {
			j.failf(path.Field("tag"), "%q must be at most 128 letters, digits, dots, dashes and underscores", tag)
		}
	}
}

func (j judge) controlPlane() {
	const component, values config.Path = "components.pilot", "values.pilot"
	k8s := j.Components.Pilot.K8s
	j.kubernetes(component.Field("k8s"), k8s)
	j.counts(component, values, 1)
	const istiodOnly = "the variable is set, but only istiod reads it"
	for i, variable := range k8s.Env {
		j.ignoreIf(isIstioVariable(variable.Name), component.Field("k8s").Field("env").Index(i), istiodOnly)
	}
	for name := range j.Values.Pilot.Env {
		j.ignoreIf(isIstioVariable(name), values.Field("env").Field(name), istiodOnly)
	}
	for _, path := range []config.Path{component + ".k8s.affinity", values + ".affinity", values + ".topologySpreadConstraints"} {
		n := j.Source.Get(path)
		j.ignoreIf(n != nil && strings.Contains(string(n.JSON()), `"istiod"`), path, "it selects istiod, but the control plane's pods are labelled app=clew-control")
	}
}

func isIstioVariable(name string) bool {
	return name != kube.DeployVariable && slices.ContainsFunc([]string{"PILOT_", "ISTIO_", "CITADEL_", "ENABLE_"}, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

func (j judge) injection() {
	j.ignoreIf(isFalse(j.Values.Global.Proxy.Hold), "values.global.proxy.holdApplicationUntilProxyStarts", "an app always waits for its sidecar")
	for field, selectors := range map[string][]metav1.LabelSelector{"neverInjectSelector": j.Values.Injector.Never, "alwaysInjectSelector": j.Values.Injector.Always} {
		for i, selector := range selectors {
			if _, err := metav1.LabelSelectorAsSelector(&selector); err != nil {
				j.failf(config.Path("values.sidecarInjectorWebhook").Field(field).Index(i), "%v", err)
			}
		}
	}
}

func (j judge) gateway(gateway EnabledGateway) {
	values := gateway.Direction.ValuesPath()
	if len(validation.IsDNS1035Label(gateway.Name)) > 0 {
		j.failf(gateway.Path.Field("name"), "%q must be at most 63 lower-case letters, digits and dashes, and start with a letter", gateway.Name)
	}
	j.label(gateway.Path.Field("namespace"))
	j.images(gateway.Path)
	j.labels(gateway.Path.Field("label"))
	j.labels(values.Field("labels"))
	j.kubernetes(gateway.Path.Field("k8s"), gateway.K8s)
	j.counts(gateway.Path, values, 0)
	j.ports(values.Field("ports"), len(gateway.Values.Ports))
	j.ignoreIf(isFalse(gateway.Values.Enabled), values.Field("enabled"), "as in Istio, only "+string(gateway.Path)+".enabled turns a gateway off")
	j.ignoreIf(gateway.Values.Name != "" && gateway.Values.Name != gateway.Name, values.Field("name"), string(gateway.Path)+".name wins")
	j.ignoreIf(gateway.Values.InjectionTemplate != "" && gateway.Values.InjectionTemplate != "gateway", values.Field("injectionTemplate"), "")
}

func (j judge) kubernetes(path config.Path, k8s Kubernetes) {
	j.labels(path.Field("nodeSelector"))
	service := k8s.Service.Value()
	j.ports(path.Field("service").Field("ports"), len(service.Ports))
	if choices, chosen := ServiceType("").Choices(), string(service.Type); chosen != "" && !slices.Contains(choices, chosen) {
		j.failf(path.Field("service").Field("type"), "must be one of %s, not %q%s", strings.Join(choices, ", "), chosen, suggest.Hint(chosen, choices))
	}
	if budget := k8s.PodDisruptionBudget; budget != nil && budget.MinAvailable != nil && budget.MaxUnavailable != nil {
		j.ignoreIf(true, path.Field("podDisruptionBudget").Field("minAvailable"), "as in Istio, maxUnavailable wins")
	}
	for i, variable := range k8s.Env {
		if variable.Name == "" {
			j.failf(path.Field("env").Index(i), "needs a name")
		}
	}
}

func (j judge) labels(path config.Path) {
	labels := j.Source.Get(path)
	if labels == nil {
		return
	}
	for key, value := range labels.Entries {
		if problems := append(validation.IsQualifiedName(key), validation.IsValidLabelValue(value.Text)...); len(problems) > 0 {
			j.failf(path.Field(key), "%s", problems[0])
		}
	}
}

func (j judge) ports(path config.Path, count int) {
	for i := range count {
		if port := j.number(path.Index(i).Field("port")); port == nil || len(validation.IsValidPortNum(*port)) > 0 {
			j.failf(path.Index(i).Field("port"), "must be between 1 and 65535")
		}
		if count > 1 && j.text(path.Index(i).Field("name")) == "" {
			j.failf(path.Index(i), "needs a name, since the Service has several ports")
		}
	}
}

// counts judges the numbers of replicas.
func (j judge) counts(component, values config.Path, fewest int) {
	for path, least := range map[config.Path]int{
		component + ".k8s.replicaCount": fewest, values + ".replicaCount": fewest,
		component + ".k8s.hpaSpec.minReplicas": 1, values + ".autoscaleMin": 1,
		component + ".k8s.hpaSpec.maxReplicas": 1, values + ".autoscaleMax": 1,
	} {
		if count := j.number(path); count != nil && *count < least {
			j.failf(path, "must be at least %d", least)
		}
	}
}

func (j judge) number(path config.Path) *int {
	if number, err := strconv.Atoi(j.text(path)); err == nil {
		return &number
	}
	return nil
}
