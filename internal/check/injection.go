package check

import (
	"errors"
	"slices"
	"strings"

	"istio.io/api/annotation"
	"istio.io/api/label"
	corev1 "k8s.io/api/core/v1"

	"github.com/clewmesh/clew/internal/bootstrap"
	"github.com/clewmesh/clew/internal/compile"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/inject"
	"github.com/clewmesh/clew/internal/kube"
	"github.com/clewmesh/clew/internal/plan"
	"github.com/clewmesh/clew/internal/suggest"
	"github.com/clewmesh/clew/internal/virtual"
)

func (c *checker) checkInjection() {
	for _, object := range c.cluster.Given {
		c.checkAnnotations(object.Metadata())
	}
	for _, namespace := range accepted[*config.Namespace](c) {
		if revision, both := namespace.Labels[kube.RevisionLabel]; both && namespace.Labels[config.InjectionLabel] != "" {
			c.report(place{namespace.Ref, config.Path("metadata.labels").Field(kube.RevisionLabel)},
				problemf(config.NotInjected, "its pods do not get the proxy of the revision %s, since the label %s wins", revision, config.InjectionLabel).mendf("remove one of the two labels"))
		}
	}
	told := map[plan.WorkloadID]bool{}
	for _, w := range c.cluster.Pods() {
		if w.Spec.Template != nil && w.Spec.Ambient == config.NotAmbient {
			c.checkTemplate(w)
		} else if c.cluster.IsObserved() && !told[compile.OwnerID(w)] {
			told[compile.OwnerID(w)] = c.checkRunningPod(w)
		}
	}
}

// namespaceOf returns a workload's, or nil if that is not known.
func (c *checker) namespaceOf(w *config.Workload) *config.Namespace {
	namespace, _ := c.cluster.Given[config.Ref{Kind: config.KindNamespace, Name: w.Namespace}].(*config.Namespace)
	return namespace
}

func (c *checker) checkRunningPod(w *config.Workload) (told bool) {
	namespace := c.namespaceOf(w)
	if told = namespace != nil && w.Spec.Proxy == config.NoProxy && !w.Spec.OptsOut && virtual.AsksForSidecar(w, namespace.Labels); told {
		c.report(place{object: w.Ref}, problemf(config.NotInjected, "has no proxy, though its labels or its namespace's ask for one").
			mendf("restart %s; if that does not help, see whether the installation's neverInjectSelector takes it", config.WorkloadName(w)))
	}
	return told
}

func (c *checker) checkTemplate(w *config.Workload) {
	template, namespace := w.Spec.Template, c.namespaceOf(w)
	if _, injected := template.Annotations[annotation.SidecarStatus.Name]; injected {
		return
	}
	unasked := namespace != nil && !virtual.AsksForSidecar(w, namespace.Labels)
	if i := slices.IndexFunc(template.Spec.Containers, func(c corev1.Container) bool { return c.Image == config.AutoImage }); i >= 0 && (unasked || w.Spec.Proxy == config.NoProxy) {
		c.report(inTemplate(w, config.Path("spec.containers").Index(i).Field("image")), problemf(config.NotInjected, `only the injector replaces the image "auto", and it is not asked to, so the pod cannot start`).
			mendf(`label the pod %s: "true", in a namespace that does not disable injection`, label.SidecarInject.Name))
	} else if unasked && w.Spec.Proxy == config.SidecarProxy {
		c.report(place{namespace.Ref, "metadata.labels"}, problemf(config.NotInjected, "its pods are taken to be in the mesh here, but no label asks for that in a cluster").
			mendf("label it %s: enabled, or disabled", config.InjectionLabel).minorIf(true))
	}
	if w.Spec.Proxy != config.NoProxy && !w.Spec.RunsRouter && bearsOnInjection(template) {
		c.tryInjection(w)
	}
}

// inTemplate returns the place of a field of a workload's pod.
func inTemplate(w *config.Workload, field config.Path) place {
	return place{w.Ref, config.Path(strings.TrimPrefix(string(w.Spec.Template.Path+"."+field), "."))}
}

// injector is that of an installation with no settings of its own.
func (c *checker) injector() inject.Injector {
	return inject.Injector{Settings: inject.DefaultSettings(kube.Installation{Namespace: config.SystemNamespace}, "any", "any"), Mesh: c.Mesh(), NativeSidecars: true}
}

// tryInjection passes on what the injector would say of a pod.
func (c *checker) tryInjection(w *config.Workload) {
	template := w.Spec.Template
	pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
	pod.Namespace = w.Namespace
	result, err := c.injector().Inject(pod, w.Name)
	refusal, _ := errors.AsType[inject.Refusal](err)
	for _, flaw := range refusal {
		if flaw.Field == config.Path("metadata.annotations").Field(annotation.InjectTemplates.Name) {
			// An installation of Istio's may have any.
			c.report(inTemplate(w, flaw.Field), problemf(config.Unsupported, "%s", flaw.Message).mendf("remove it: Clew's injector refuses such a pod"))
		} else if strings.HasPrefix(string(flaw.Field), "metadata.") {
			c.report(inTemplate(w, flaw.Field), problemf(config.AnnotationInvalid, "%s", flaw.Message).mendf("correct the value: the injector refuses such a pod"))
		}
	}
	for _, flaw := range result.Warnings {
		if strings.HasPrefix(string(flaw.Field), "metadata.") {
			c.report(inTemplate(w, flaw.Field), problemf(config.AnnotationIgnored, "%s", flaw.Message))
		} else if slices.Contains(result.Bypassers, flaw.Field) {
			c.report(inTemplate(w, flaw.Field), problemf(config.ProxyUserTaken, "%s", flaw.Message).mendf("run it as another user and group"))
		}
	}
}

// bearsOnInjection spares most pods a trial of the injector, which is slow beside the other checks.
func bearsOnInjection(template *config.PodTemplate) bool {
	for name := range template.Annotations {
		if isIstios(name) || name == config.RateLimitAnnotation {
			return true
		}
	}
	isProxys := func(ids ...*int64) bool {
		return slices.ContainsFunc(ids, func(id *int64) bool { return id != nil && *id == bootstrap.ProxyUser })
	}
	choice, pod := template.Labels[label.SidecarInject.Name], template.Spec.SecurityContext
	return choice != "" && choice != "true" || pod != nil && isProxys(pod.RunAsUser, pod.RunAsGroup) ||
		slices.ContainsFunc(template.Spec.Containers, func(c corev1.Container) bool {
			return c.SecurityContext != nil && isProxys(c.SecurityContext.RunAsUser, c.SecurityContext.RunAsGroup)
		})
}

func isIstios(name string) bool {
	domain, _, _ := strings.Cut(name, "/")
	return strings.HasSuffix("."+domain, ".istio.io")
}

// checkAnnotations is for those of an object itself. The injector judges those of pods.
func (c *checker) checkAnnotations(meta *config.Meta) {
	if meta.Kind == config.KindPod || c.IsForeign(meta.Ref) {
		return
	}
	for name := range meta.Annotations {
		if !isIstios(name) {
			continue
		}
		where := place{meta.Ref, config.Path("metadata.annotations").Field(name)}
		var names, kinds []string
		for _, known := range annotation.AllResourceAnnotations() {
			if names = append(names, known.Name); known.Name == name {
				for _, kind := range known.Resources {
					kinds = append(kinds, kind.String())
				}
			}
		}
		switch hint := suggest.Hint(name, names); {
		case len(kinds) == 0:
			// Istio's own tools write some that its API does not list.
			c.report(where, problemf(config.AnnotationIgnored, "is unknown, and has no effect%s", hint).minorIf(hint == ""))
		case slices.Contains(kinds, annotation.Any.String()) || slices.Contains(kinds, string(meta.Kind.Written())):
		case slices.Contains(kinds, annotation.Pod.String()) && meta.Kind == config.KindAPIGateway: // its pods inherit it
		case slices.Contains(kinds, annotation.Pod.String()):
			c.report(where, problemf(config.AnnotationIgnored, "has no effect here: it is for pods").mendf("move it to the metadata of the pod template"))
		default:
			c.report(where, problemf(config.AnnotationIgnored, "has no effect here: it is for %s", strings.Join(kinds, " or ")).mendf("move it there, or remove it"))
		}
	}
}
