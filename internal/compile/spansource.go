package compile

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"istio.io/api/label"
	meshv1 "istio.io/api/mesh/v1alpha1"
	telemetry "istio.io/api/telemetry/v1alpha1"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/format"
	"github.com/clewmesh/clew/internal/plan"
)

const (
	appNameLabel    = "app.kubernetes.io/name"
	appVersionLabel = "app.kubernetes.io/version"
	// defaultServiceCluster stands for no name at all.
	defaultServiceCluster = "istio-proxy"
)

// spanSource is a workload as its spans describe it. Either config may be nil.
type spanSource struct {
	*config.Workload
	own  *meshv1.ProxyConfig
	mesh *meshv1.MeshConfig
}

// older returns the settings from before Telemetry. A pod's own take the place of the mesh's, as a whole.
func (s spanSource) older() *meshv1.Tracing {
	return cmp.Or(s.own.GetTracing(), s.mesh.GetDefaultConfig().GetTracing())
}

// variable returns what injection puts in the proxy's environment, so that `clew up` has it too.
func (s spanSource) variable(name string) string {
	return cmp.Or(s.own.GetProxyMetadata()[name], s.mesh.GetDefaultConfig().GetProxyMetadata()[name])
}

func (s spanSource) canonical(which label.Instance) string {
	return config.CanonicalLabels(config.WorkloadName(s.Workload), s.Spec.Labels)[which.Name]
}

func (s spanSource) canonicalName() string { return s.canonical(label.ServiceCanonicalName) }

func (s spanSource) serviceName() string {
	named := s.own
	if named.GetClusterName() == nil {
		named = s.mesh.GetDefaultConfig()
	}
	switch scheme := named.GetTracingServiceName(); {
	case cmp.Or(named.GetServiceCluster(), defaultServiceCluster) != defaultServiceCluster:
		return named.GetServiceCluster()
	case scheme == meshv1.ProxyConfig_CANONICAL_NAME_ONLY:
		return s.canonicalName()
	case scheme == meshv1.ProxyConfig_CANONICAL_NAME_AND_NAMESPACE:
		return s.canonicalName() + "." + s.Namespace
	}
	return cmp.Or(s.Spec.Labels["app"], s.Spec.Labels[appNameLabel], s.canonicalName()) + "." + s.Namespace
}

// resource returns what OTLP says of the workload, by Istio's conventions or by OpenTelemetry's.
func (s spanSource) resource(byConventions bool) (resource []*planv1.Pair) {
	if !byConventions {
		return []*planv1.Pair{{Name: "service.name", Value: s.serviceName()}}
	}
	add := func(name, fallback string) {
		if value := cmp.Or(s.Spec.Annotations["resource.opentelemetry.io/"+name], fallback); value != "" {
			resource = append(resource, &planv1.Pair{Name: name, Value: value})
		}
	}
	add("service.name", cmp.Or(s.Spec.Labels["app.kubernetes.io/instance"], s.Spec.Labels[appNameLabel], config.WorkloadName(s.Workload)))
	add("service.namespace", s.Namespace)
	add("service.version", s.Spec.Labels[appVersionLabel])
	add("service.instance.id", s.Namespace+"."+s.Name)
	return resource
}

// tags returns those that Envoy and, if wanted, Istio give every span.
func (s spanSource) tags(istio bool, zone string) []*planv1.SpanTag {
	role := "sidecar"
	if s.Spec.Proxy == config.GatewayProxy {
		role = "router"
	}
	node := strings.Join([]string{role, s.Spec.Address, s.Name + "." + s.Namespace, s.Namespace + config.ServiceSuffix}, "~")
	tags := []*planv1.SpanTag{{Name: "node_id", Fallback: node}, {Name: "zone", Fallback: zone}}
	if !istio {
		return tags
	}
	return append(tags,
		&planv1.SpanTag{Name: "istio.canonical_revision", Fallback: s.canonical(label.ServiceCanonicalRevision)},
		&planv1.SpanTag{Name: "istio.canonical_service", Fallback: s.canonicalName()},
		&planv1.SpanTag{Name: "istio.cluster_id", Fallback: plan.ClusterID},
		&planv1.SpanTag{Name: "istio.mesh_id", Fallback: config.TrustDomain(s.mesh)},
		&planv1.SpanTag{Name: "istio.namespace", Fallback: s.Namespace})
}

// customTags returns a Telemetry's or, if it has none, those of the older settings.
func (s spanSource) customTags(custom map[string]*telemetry.Tracing_CustomTag) (tags []*planv1.SpanTag) {
	for _, name := range slices.Sorted(maps.Keys(custom)) {
		tag := custom[name]
		planned := s.customTag(name, tag.GetLiteral().GetValue(), tag.GetEnvironment(), tag.GetHeader())
		planned.Parts, _, _ = format.Ended(tag.GetFormatter().GetValue()) // a bad one has a finding, and no value
		tags = append(tags, planned)
	}
	if older := s.older().GetCustomTags(); len(custom) == 0 {
		for _, name := range slices.Sorted(maps.Keys(older)) {
			tag := older[name]
			tags = append(tags, s.customTag(name, tag.GetLiteral().GetValue(), tag.GetEnvironment(), tag.GetHeader()))
		}
	}
	return tags
}

// tagSource is a variable or a header, in either of Istio's APIs. It may hold nil.
type tagSource interface {
	GetName() string
	GetDefaultValue() string
}

func (s spanSource) customTag(name, literal string, variable, header tagSource) *planv1.SpanTag {
	tag := &planv1.SpanTag{Name: name, Fallback: literal}
	switch {
	case variable.GetName() != "":
		tag.Source, tag.Fallback = &planv1.SpanTag_Variable{Variable: variable.GetName()}, cmp.Or(s.variable(variable.GetName()), variable.GetDefaultValue())
	case header.GetName() != "":
		tag.Source, tag.Fallback = &planv1.SpanTag_Header{Header: strings.ToLower(header.GetName())}, header.GetDefaultValue()
	}
	return tag
}
