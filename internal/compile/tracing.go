package compile

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/types/known/wrapperspb"
	meshv1 "istio.io/api/mesh/v1alpha1"
	telemetry "istio.io/api/telemetry/v1alpha1"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/hostname"
	"github.com/clewmesh/clew/internal/memo"
)

const (
	defaultSampling      = 1.0 // percent
	defaultMaxPathLength = 256
)

// tracingSettings is what the rules come to, for one side of a proxy. What none has set is nil.
type tracingSettings struct {
	provider   string
	percentage *wrapperspb.DoubleValue
	tags       map[string]*telemetry.Tracing_CustomTag

	disabled, withholdsContext, byRequestID, istioTags *wrapperspb.BoolValue
}

// mergeTracing lays each rule over those before it. As in Istio, only the first of a list of providers counts.
func mergeTracing(mesh *meshv1.MeshConfig, applied []*config.Telemetry, side telemetry.WorkloadMode) (s tracingSettings) {
	if names := traceSignal.defaults(mesh); len(names) > 0 {
		s.provider = names[0]
	}
	for _, t := range applied {
		for _, rule := range t.Spec.Tracing {
			if !coversMode(rule.Match.GetMode(), side) {
				continue
			}
			if len(rule.Providers) > 0 {
				s.provider = rule.Providers[0].Name
			}
			if len(rule.CustomTags) > 0 {
				s.tags = rule.CustomTags
			}
			s.percentage, s.disabled = cmp.Or(rule.RandomSamplingPercentage, s.percentage), cmp.Or(rule.DisableSpanReporting, s.disabled)
			s.withholdsContext = cmp.Or(rule.DisableContextPropagation, s.withholdsContext)
			s.byRequestID, s.istioTags = cmp.Or(rule.UseRequestIdForTraceSampling, s.byRequestID), cmp.Or(rule.EnableIstioTags, s.istioTags)
		}
	}
	return s
}

// addTracing has each side of a workload's proxy trace, if the settings say so and can be followed.
func (c *Compiler) addTracing(r *memo.Reader, w *config.Workload, workload *planv1.Workload, applied []*config.Telemetry) (findings []config.Finding) {
	own, _ := ownProxyConfig(w) // which compileWorkload tells of
	source := spanSource{w, own, c.index.mesh(r)}
	if len(traceSignal.defaults(source.mesh)) == 0 && !slices.ContainsFunc(applied, func(t *config.Telemetry) bool { return len(t.Spec.Tracing) > 0 }) {
		return c.addOlderTracing(r, source, workload)
	}
	client, server := mergeTracing(source.mesh, applied, telemetry.WorkloadMode_CLIENT), mergeTracing(source.mesh, applied, telemetry.WorkloadMode_SERVER)
	if client.provider == "" && server.provider == "" {
		return lackOfProvider(applied)
	}
	add := func(reporting *planv1.Reporting, s tracingSettings) {
		provider, err := traceSignal.provider(source.mesh, s.provider)
		if err != nil || s.disabled.GetValue() {
			return
		}
		collector, found := c.connectCollector(r, w, workload, provider)
		if findings = append(findings, found...); collector != nil {
			reporting.Tracing = s.compile(source, workload, provider, collector)
			reporting.Tracing.SpansAttempts = w.Spec.Proxy == config.GatewayProxy
		}
	}
	if add(workload.Telemetry.Client, client); w.Spec.Proxy == config.SidecarProxy {
		add(workload.Telemetry.Server, server)
	}
	return findings
}

// lackOfProvider tells those who have asked for samples, and whose rule has also ended the older settings.
func lackOfProvider(applied []*config.Telemetry) (findings []config.Finding) {
	for _, t := range applied {
		for i, rule := range t.Spec.Tracing {
			if rule.RandomSamplingPercentage.GetValue() > 0 && !rule.DisableSpanReporting.GetValue() {
				findings = append(findings, config.Finding{
					Severity: config.Warning, Reason: config.ProviderNotFound, Object: t.Ref, Field: config.Path("spec.tracing").Index(i),
					Message: "no Telemetry names a provider, and the mesh has no defaultProviders.tracing, so nothing is traced",
					Mend:    "name one for tracing of the extensionProviders in the mesh's settings",
				})
			}
		}
	}
	return findings
}

// addOlderTracing goes by the settings from before Telemetry, whose Zipkin is an address.
func (c *Compiler) addOlderTracing(r *memo.Reader, source spanSource, workload *planv1.Workload) []config.Finding {
	address := source.older().GetZipkin().GetAddress()
	if address == "" || source.mesh != nil && !source.mesh.EnableTracing {
		return nil
	}
	provider := c.zipkinAt(r, source.Namespace, address)
	spec, _ := collectorOf(provider)
	collector, err := c.compileCollector(r, spec)
	if err == nil {
		collector.Layer, err = c.connectCallee(r, source.Workload, workload, hostname.Name(collector.Host))
	}
	if err != nil {
		finding := config.Finding{
			Severity: config.Warning, Reason: config.HostNotFound, Object: config.MeshRef(), Field: "defaultConfig.tracing.zipkin.address",
			Message: fmt.Sprintf("nothing is traced, since the Zipkin at %q cannot be reached: %v", address, err),
			Mend:    "write the HOST:PORT of a Service or a ServiceEntry",
		}
		if source.own.GetTracing() != nil {
			finding.Object, finding.Field = source.Ref, ""
		}
		return []config.Finding{finding}
	}
	tracing := tracingSettings{istioTags: source.older().EnableIstioTags}.compile(source, workload, provider, collector)
	if workload.Telemetry.Client.Tracing = tracing; source.Spec.Proxy == config.SidecarProxy {
		workload.Telemetry.Server.Tracing = tracing
	}
	return nil
}

// zipkinAt returns the provider for a host:port, whose host is looked up as a pod's DNS would.
func (c *Compiler) zipkinAt(r *memo.Reader, namespace, address string) extensionProvider {
	host, digits := hostname.SplitAuthority(address)
	port, _ := strconv.ParseUint(strings.TrimPrefix(digits, ":"), 10, 16) // no service has the port 0
	host = strings.TrimSuffix(host, ".")
	for _, suffix := range config.SearchSuffixes(namespace) {
		if full := host + suffix; c.index.Defines(r, hostname.Name(full)) {
			host = full
			break
		}
	}
	return extensionProvider{MeshConfig_ExtensionProvider: &meshv1.MeshConfig_ExtensionProvider{Provider: &meshv1.MeshConfig_ExtensionProvider_Zipkin{
		Zipkin: &meshv1.MeshConfig_ExtensionProvider_ZipkinTracingProvider{Service: host, Port: uint32(port)},
	}}}
}

// compile falls back on the older settings for what no rule has set.
func (s tracingSettings) compile(source spanSource, workload *planv1.Workload, p extensionProvider, collector *planv1.Collector) *planv1.Tracing {
	percentage := defaultSampling
	if older := source.older().GetSampling(); s.percentage != nil {
		percentage = s.percentage.Value
	} else if older != 0 && older <= 100 {
		percentage = max(older, 0)
	}
	unlessFalse := func(setting *wrapperspb.BoolValue) bool { return setting == nil || setting.Value }
	zipkin, otel := p.GetZipkin(), p.GetOpentelemetry()
	out := &planv1.Tracing{
		Collector:        collector,
		Sampled:          uint32(math.Round(percentage * 100)),
		ByRequestId:      unlessFalse(s.byRequestID),
		WithholdsContext: s.withholdsContext.GetValue(),
		Tags:             append(source.tags(unlessFalse(s.istioTags), workload.Client.GetPlace().GetZone()), source.customTags(s.tags)...),
		NamesRules:       unlessFalse(s.istioTags),
		MaxPathLength:    cmp.Or(zipkin.GetMaxTagLength(), otel.GetMaxTagLength(), source.older().GetMaxPathTagLength(), defaultMaxPathLength),
	}
	if zipkin != nil {
		if ip := source.Spec.IP(); ip.IsValid() {
			out.Address = ip.String()
		}
		out.ServiceName, out.ShortTraceIds, out.B3 = source.serviceName(), zipkin.Enable_64BitTraceId, true
		out.W3C = zipkin.TraceContextOption == meshv1.MeshConfig_ExtensionProvider_ZipkinTracingProvider_USE_B3_WITH_W3C_PROPAGATION
		return out
	}
	byConventions := otel.ServiceAttributeEnrichment == meshv1.MeshConfig_ExtensionProvider_OTEL_SEMANTIC_CONVENTIONS
	out.W3C, collector.Resource = true, source.resource(byConventions)
	out.ResourceFromEnvironment = byConventions || otel.ResourceDetectors.GetEnvironment() != nil
	return out
}
