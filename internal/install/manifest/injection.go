package manifest

import (
	"encoding/json"
	"errors"

	"istio.io/api/annotation"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/inject"
	"github.com/clewmesh/clew/internal/install/operator"
	"github.com/clewmesh/clew/internal/install/tree"
	"github.com/clewmesh/clew/internal/kube"
	"github.com/clewmesh/clew/internal/version"
)

const (
	proxyValues    config.Path = "values.global.proxy"
	injectorValues config.Path = "values.sidecarInjectorWebhook"
)

func (b *builder) proxyImage(hub, tag string) string {
	return b.image(hub, b.imageName(proxyValues.Field("image"), b.Values.Global.Proxy.Image, "proxyv2", version.ProxyImage), tag)
}

// injector returns what the control plane will inject with.
func (b *builder) injector() inject.Injector {
	global, proxy, values := b.Values.Global, b.Values.Global.Proxy, b.Values.Injector
	settings := inject.DefaultSettings(b.Installation, version.DefaultHub, b.release.Tag())
	settings.Image, settings.DebugImage = b.proxyImage("", ""), b.image("", version.DebugImage, "")
	settings.NodeAgent = b.Node != nil
	settings.ImagePullPolicy, settings.ImagePullSecrets = corev1.PullPolicy(global.ImagePullPolicy), global.ImagePullSecrets
	b.resize(&settings.Resources, proxy.Resources, proxyValues.Field("resources"))
	settings.Annotations, settings.Defaults = texts(values.Annotations), map[string]string{}

	origins := map[string]config.Path{}
	for _, d := range []struct {
		annotation annotation.Instance
		value      *tree.Scalar
		path       config.Path
	}{
		{annotation.SidecarLogLevel, proxy.LogLevel, proxyValues.Field("logLevel")},
		{annotation.SidecarTrafficIncludeOutboundIPRanges, proxy.IncludeIPRanges, proxyValues.Field("includeIPRanges")},
		{annotation.SidecarTrafficExcludeOutboundIPRanges, proxy.ExcludeIPRanges, proxyValues.Field("excludeIPRanges")},
		{annotation.SidecarTrafficIncludeInboundPorts, proxy.IncludeInboundPorts, proxyValues.Field("includeInboundPorts")},
		{annotation.SidecarTrafficExcludeInboundPorts, proxy.ExcludeInboundPorts, proxyValues.Field("excludeInboundPorts")},
		{annotation.SidecarTrafficIncludeOutboundPorts, proxy.IncludeOutboundPorts, proxyValues.Field("includeOutboundPorts")},
		{annotation.SidecarTrafficExcludeOutboundPorts, proxy.ExcludeOutboundPorts, proxyValues.Field("excludeOutboundPorts")},
		{annotation.SidecarRewriteAppHTTPProbers, values.RewriteProbes, injectorValues.Field("rewriteAppHTTPProbe")},
	} {
		if d.value != nil {
			settings.Defaults[d.annotation.Name], origins[d.annotation.Name] = string(*d.value), d.path
		}
	}
	for name := range values.Annotations {
		origins[name] = injectorValues.Field("injectedAnnotations").Field(name)
	}
	// A default that the injector refuses would refuse every pod in the mesh.
	b.inject(inject.Injector{Settings: settings, Mesh: b.Mesh}.Inject, &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Annotations: settings.Annotations},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "app"}}},
	}, "app", origins, "meshConfig.defaultConfig")

	settings.OptInOnly, settings.Never, settings.Always = proxy.AutoInject == operator.OptInOnly, values.Never, values.Always
	return inject.Injector{Settings: settings, Mesh: b.Mesh}
}

// inject returns a pod with its proxy, or nil. What the injector says of an annotation is noted at the
// setting that origins gives for it, and the rest at fallback.
func (b *builder) inject(addProxy func(*corev1.Pod, string) (inject.Result, error), pod *corev1.Pod, workload string, origins map[string]config.Path, fallback config.Path) *corev1.Pod {
	note := func(flaw config.Flaw) tree.Note {
		path := fallback
		for name, origin := range origins {
			if flaw.Field == config.Path("metadata.annotations").Field(name) {
				path = origin
			}
		}
		return tree.Note{At: b.Source.Position(path), Field: path, Message: flaw.Message}
	}
	result, err := addProxy(pod, workload)
	if refusal, ok := errors.AsType[inject.Refusal](err); ok {
		for _, flaw := range refusal {
			b.notes.Errors = append(b.notes.Errors, note(flaw))
		}
		return nil
	}
	b.check(fallback, err)
	for _, flaw := range result.Warnings {
		b.notes.Warnings = append(b.notes.Warnings, note(flaw))
	}
	if result.Skipped != "" {
		b.failf(fallback, "the pod would get no proxy: %s", result.Skipped)
		return nil
	}
	return result.Pod
}

func (b *builder) meshConfigMap() *corev1.ConfigMap {
	mesh, err := yaml.JSONToYAML(b.MeshTree.JSON())
	b.check("meshConfig", err)
	return &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: b.Installation.Namespace, Name: b.Installation.MeshConfigMap()},
		Data:       map[string]string{kube.MeshKey: string(mesh)},
	}
}

func (b *builder) settingsConfigMap(settings inject.Settings) *corev1.ConfigMap {
	injection, err := json.MarshalIndent(settings, "", "  ")
	b.check("values", err)
	choices, err := b.Choices.Store()
	b.check("", err)
	return &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: b.Installation.Namespace, Name: b.Installation.SettingsConfigMap()},
		Data:       map[string]string{kube.InjectionKey: string(injection) + "\n", ChoicesKey: choices},
	}
}

// webhook has no caBundle: that field is the control plane's.
func (b *builder) webhook() *admissionv1.MutatingWebhookConfiguration {
	values := b.Values.Injector
	if values.EveryNamespace && !b.Installation.Revision.IsDefault() {
		b.ignore(injectorValues.Field("enableNamespacesByDefault"), "only the default revision takes namespaces that have no label")
	}
	hooks := inject.Webhooks(b.Installation, values.EveryNamespace)
	for i := range hooks {
		if values.Reinvocation != "" {
			hooks[i].ReinvocationPolicy = new(admissionv1.ReinvocationPolicyType(values.Reinvocation))
		}
	}
	return &admissionv1.MutatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: b.Installation.Injector()}, Webhooks: hooks}
}
