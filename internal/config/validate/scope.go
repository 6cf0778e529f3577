package validate

import (
	"strings"

	networking "istio.io/api/networking/v1alpha3"
	typev1beta1 "istio.io/api/type/v1beta1"

	"github.com/clewmesh/clew/internal/config"
)

// selector judges the kind with matchLabels.
func (c *checker) selector(selector *typev1beta1.WorkloadSelector, path config.Path) {
	c.selectorLabels(selector.GetMatchLabels(), 4096, path.Field("matchLabels"))
}

func (c *checker) workloadSelector(selector *networking.WorkloadSelector) {
	c.selectorLabels(selector.GetLabels(), 256, "spec.workloadSelector.labels")
}

func (c *checker) selectorLabels(labels map[string]string, limit int, path config.Path) {
	c.maxEntries(len(labels), limit, path)
	for key, value := range labels {
		at := path.Field(key)
		c.require(key != "" && !strings.Contains(key+value, "*"), at, "a selector takes neither wildcards nor empty keys")
		c.maxLength(value, maxLabelLength, at)
	}
}

// targeted is a spec that says what it is for by a selector or by references.
type targeted interface {
	GetSelector() *typev1beta1.WorkloadSelector
	GetTargetRefs() []*typev1beta1.PolicyTargetReference
}

// targets takes single, the older targetRef, which may be nil.
func (c *checker) targets(spec targeted, single *typev1beta1.PolicyTargetReference) {
	c.selector(spec.GetSelector(), "spec.selector")
	if single != nil {
		c.policyTarget(single, "spec.targetRef")
	}
	c.targetRefs(spec.GetTargetRefs(), c.policyTarget)
}

func (c *checker) targetRefs(refs []*typev1beta1.PolicyTargetReference, judge func(*typev1beta1.PolicyTargetReference, config.Path)) {
	const path config.Path = "spec.targetRefs"
	c.maxEntries(len(refs), 16, path)
	for i, ref := range refs {
		judge(ref, path.Index(i))
	}
}

func (c *checker) policyTarget(ref *typev1beta1.PolicyTargetReference, path config.Path) {
	c.targetName(ref, path)
	switch at := path.Field("group"); ref.Kind {
	case "Service":
		c.require(ref.Group == "" || ref.Group == "core", at, `must be "" for a Service`)
	case "ServiceEntry":
		c.require(ref.Group == config.NetworkingGroup, at, "must be %s for a ServiceEntry", config.NetworkingGroup)
	case "Gateway", "GatewayClass":
		c.require(ref.Group == config.GatewayAPIGroup, at, "must be %s for a %s", config.GatewayAPIGroup, ref.Kind)
	default:
		c.fail(path.Field("kind"), "must be Service, ServiceEntry, Gateway or GatewayClass, not %q", ref.Kind)
	}
}

// anyTarget takes a reference to an object of any kind.
func (c *checker) anyTarget(ref *typev1beta1.PolicyTargetReference, path config.Path) {
	c.targetName(ref, path)
	c.require(ref.Group == "" || isObjectName(ref.Group), path.Field("group"), "%q is not an API group", ref.Group)
	c.require(isLabel(ref.Kind) && ref.Kind[0] > '9', path.Field("kind"), "%q is not a kind", ref.Kind)
}

func (c *checker) targetName(ref *typev1beta1.PolicyTargetReference, path config.Path) {
	c.require(ref.Name != "", path.Field("name"), "is required")
	c.maxLength(ref.Name, maxNameLength, path.Field("name"))
	c.require(ref.Namespace == "", path.Field("namespace"), "cannot be set: the target must be in this object's own namespace")
}

func (c *checker) exportTo(namespaces []string, allowNone bool) {
	var seen distinct[string]
	for i, namespace := range namespaces {
		path, alone := config.Path("spec.exportTo").Index(i), namespace == "*" || allowNone && namespace == "~"
		c.require(alone || namespace == "." || isLabel(namespace), path, `%q is not "*", "." or a namespace`, namespace)
		if namespace == "." {
			namespace = c.meta.Namespace
		}
		if c.require(!alone || len(namespaces) == 1, path, "%q cannot be listed with anything else", namespace) {
			c.require(seen.add(namespace), path, "the namespace %q is listed twice", namespace)
		}
	}
}

func (c *checker) gatewayNames(names []string, path config.Path) {
	for i, name := range names {
		namespace, local, qualified := strings.Cut(name, "/")
		c.require(qualified && isLabel(namespace) && isLabel(local) || !qualified && isDomain(name), path.Index(i), `%q must be "mesh", "name" or "namespace/name"`, name)
		if !qualified {
			return // Istio looks no further
		}
	}
}
