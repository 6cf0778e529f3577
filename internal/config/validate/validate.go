// Package validate finds what is wrong with an object, looking at that object alone. It refuses what
// a cluster with Istio and Gateway API does: by the schema of their CRDs, their CEL rules, or istiod's webhook.
package validate

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/proto"
	"istio.io/api/annotation"
	extensions "istio.io/api/extensions/v1alpha1"
	networking "istio.io/api/networking/v1alpha3"
	networkingbeta "istio.io/api/networking/v1beta1"
	security "istio.io/api/security/v1beta1"
	telemetry "istio.io/api/telemetry/v1alpha1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/clewmesh/clew/internal/config"
)

// Flaws returns the reasons for which a cluster with Istio would refuse the object.
func Flaws(object config.Object) []config.Flaw {
	meta := object.Metadata()
	if len(meta.Flaws) > 0 {
		// What could not be read is missing from the spec, and would be reported again as that.
		// The reader has also put here what [Applied] found.
		return meta.Flaws
	}
	if meta.Kind == config.KindMeshConfig {
		return nil
	}
	if spec := object.Message(); spec != nil {
		return Spec(meta, spec)
	}
	c := checker{meta: meta}
	c.name()
	switch o := object.(type) {
	case *config.Service:
		for i, port := range o.Spec.Ports {
			c.port(port.Number, config.Path("spec.ports").Index(i))
			c.optionalPort(uint32(port.Target.IntVal), config.Path("spec.ports").Index(i))
		}
	case *config.Workload:
		account := o.Spec.ServiceAccount
		c.require(isObjectName(account), config.Spec, "%q is not the name of a service account", account)
	}
	return c.sorted()
}

// Spec is [Flaws] for an object of any of Istio's kinds, also one whose spec Clew does not keep.
func Spec(meta *config.Meta, spec proto.Message) []config.Flaw {
	c := checker{meta: meta}
	c.name()
	c.objectLabels()
	c.objectAnnotations()
	c.istioAnnotations(spec)
	switch spec := spec.(type) {
	case *security.AuthorizationPolicy:
		c.authorizationPolicy(spec)
	case *networking.DestinationRule:
		c.destinationRule(spec)
	case *networking.EnvoyFilter:
		c.envoyFilter(spec)
	case *networking.Gateway:
		c.gateway(spec)
	case *security.PeerAuthentication:
		c.peerAuthentication(spec)
	case *networkingbeta.ProxyConfig:
		c.proxyConfig(spec)
	case *security.RequestAuthentication:
		c.requestAuthentication(spec)
	case *networking.ServiceEntry:
		c.serviceEntry(spec)
	case *networking.Sidecar:
		c.sidecar(spec)
	case *telemetry.Telemetry:
		c.telemetry(spec)
	case *extensions.TrafficExtension:
		c.trafficExtension(spec)
	case *networking.VirtualService:
		c.virtualService(spec)
	case *extensions.WasmPlugin:
		c.wasmPlugin(spec)
	case *networking.WorkloadEntry:
		c.workloadEntry(spec, config.Spec)
	case *networking.WorkloadGroup:
		c.workloadGroup(spec)
	}
	return c.sorted()
}

type checker struct {
	meta            *config.Meta
	flaws           []config.Flaw
	regexes         Regexes
	hasTooManySteps bool
}

// require records a flaw unless ok, and returns ok.
func (c *checker) require(ok bool, path config.Path, format string, args ...any) bool {
	if !ok {
		c.fail(path, format, args...)
	}
	return ok
}

func (c *checker) fail(path config.Path, format string, args ...any) {
	c.flaws = append(c.flaws, config.Flaw{Field: path, Message: fmt.Sprintf(format, args...)})
}

// sorted gives the flaws an order, since maps are walked in none.
func (c *checker) sorted() []config.Flaw {
	slices.SortStableFunc(c.flaws, func(a, b config.Flaw) int { return strings.Compare(string(a.Field), string(b.Field)) })
	return c.flaws
}

func (c *checker) name() {
	name, namespace := c.meta.Name, c.meta.Namespace
	c.require(isObjectName(name), "metadata.name", "%q must be at most 253 lower-case letters, digits, - and .", name)
	c.require(namespace == "" || isLabel(namespace) && isObjectName(namespace), "metadata.namespace", "%q must be at most 63 lower-case letters, digits and -", namespace)
}

// objectLabels goes by the API server's rules, which are stricter than Istio's for labels in a spec.
func (c *checker) objectLabels() {
	for key, value := range c.meta.Labels {
		path := config.Path("metadata.labels").Field(key)
		c.require(len(validation.IsQualifiedName(key)) == 0, path, notALabelKey)
		c.require(len(value) <= maxLabelLength && isLabelValue(value), path, notALabelValue, value)
	}
}

const annotationsPath config.Path = "metadata.annotations"

func (c *checker) objectAnnotations() {
	c.require(apivalidation.ValidateAnnotationsSize(c.meta.Annotations) == nil, annotationsPath, "are larger than the limit of 256 KiB")
	for key := range c.meta.Annotations {
		c.require(len(validation.IsQualifiedName(strings.ToLower(key))) == 0, annotationsPath.Field(key), notALabelKey)
	}
}

func (c *checker) istioAnnotations(spec proto.Message) {
	for key, value := range c.meta.Annotations {
		switch path := annotationsPath.Field(key); key {
		case "internal.istio.io/parents", "internal.istio.io/parent-namespace", "internal.istio.io/webhook-always-reject":
			c.fail(path, "is for Istio's own use")
		case annotation.IoIstioDryRun.Name:
			policy, isPolicy := spec.(*security.AuthorizationPolicy)
			action := policy.GetAction()
			if c.require(isPolicy && (action == security.AuthorizationPolicy_ALLOW || action == security.AuthorizationPolicy_DENY), path,
				"is only for an AuthorizationPolicy whose action is ALLOW or DENY") {
				_, err := strconv.ParseBool(value)
				c.require(err == nil, path, `must be "true" or "false", not %q`, value)
			}
		}
	}
}
