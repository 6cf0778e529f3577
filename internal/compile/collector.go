package compile

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"
	"google.golang.org/protobuf/types/known/durationpb"
	meshv1 "istio.io/api/mesh/v1alpha1"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/hostname"
	"github.com/clewmesh/clew/internal/memo"
)

const (
	zipkinPath    = "/api/v2/spans"
	zipkinTimeout = 5 * time.Second

	otlpTracesPath   = "/v1/traces"
	otlpHTTPTimeout  = 3 * time.Second
	otlpTracesMethod = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"
	otlpLogsMethod   = "/opentelemetry.proto.collector.logs.v1.LogsService/Export"
	// Envoy waits for ever, which would have one hung call keep back all later batches.
	otlpGRPCTimeout = 10 * time.Second
)

// collectorSpec is what a provider says of where it is, and how it is spoken to.
type collectorSpec struct {
	protocol planv1.Collector_Protocol
	service  string
	port     uint32
	path     string
	timeout  time.Duration
	headers  []*meshv1.MeshConfig_ExtensionProvider_HttpHeader
}

// collectorOf reports false for a provider that has no collector, or one that Clew does not speak to.
func collectorOf(p extensionProvider) (collectorSpec, bool) {
	if z := p.GetZipkin(); z != nil {
		return collectorSpec{planv1.Collector_ZIPKIN, z.Service, z.Port, cmp.Or(z.Path, zipkinPath), timeoutOr(z.Timeout, zipkinTimeout), z.Headers}, true
	}
	if l := p.GetEnvoyOtelAls(); l != nil {
		return collectorSpec{planv1.Collector_OTLP_GRPC, l.Service, l.Port, otlpLogsMethod, otlpGRPCTimeout, nil}, true
	}
	o := p.GetOpentelemetry()
	if h := o.GetHttp(); h != nil {
		return collectorSpec{planv1.Collector_OTLP_HTTP, o.Service, o.Port, cmp.Or(h.Path, otlpTracesPath), timeoutOr(h.Timeout, otlpHTTPTimeout), h.Headers}, true
	}
	g := o.GetGrpc()
	return collectorSpec{planv1.Collector_OTLP_GRPC, o.GetService(), o.GetPort(), otlpTracesMethod, timeoutOr(g.GetTimeout(), otlpGRPCTimeout), g.GetInitialMetadata()}, o != nil
}

// compileCollector returns a collector, or why no proxy can send to it.
func (c *Compiler) compileCollector(r *memo.Reader, spec collectorSpec) (*planv1.Collector, error) {
	host, err := c.findCallee(r, spec.service, spec.port)
	if err != nil {
		return nil, err
	}
	out := &planv1.Collector{
		Protocol: spec.protocol, Host: string(host), Port: spec.port,
		Path: "/" + strings.TrimPrefix(spec.path, "/"), Timeout: durationpb.New(spec.timeout),
	}
	if strings.ContainsFunc(out.Path, func(r rune) bool { return r <= ' ' || r >= 0x7f }) {
		return nil, fmt.Errorf("its path %q must be ASCII, with no spaces", spec.path)
	}
	for _, header := range spec.headers {
		name, value := strings.ToLower(header.Name), strings.Trim(header.GetValue(), " \t")
		switch {
		case !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value):
			return nil, fmt.Errorf("its header %q has a character that no header may", header.Name)
		case slices.Contains([]string{"host", "connection", "content-length", "keep-alive", "proxy-connection", "te", "transfer-encoding", "upgrade"}, name):
			return nil, fmt.Errorf("its header %q is one that only the proxy may set", header.Name)
		case header.GetEnvName() == "":
			out.Headers = append(out.Headers, &planv1.Pair{Name: name, Value: value})
		}
	}
	return out, nil
}

// collector tells of a provider's that no proxy can send to. path is where the provider is named.
func (c *referenceCheck) collector(p extensionProvider, path config.Path) {
	spec, has := collectorOf(p)
	if !has {
		return
	}
	if _, err := c.compileCollector(c.r, spec); err != nil {
		m := miss{reason: config.ProviderNotFound, message: fmt.Sprintf("the provider %q gets nothing: %v", p.GetName(), err), mend: "correct " + string(p.path) + " in the mesh's settings"}
		if host := parseHostPattern(spec.service, "").host; spec.service != "" && !c.index.Defines(c.r, host) {
			m.reason, m.undefined, m.mend = config.HostNotFound, host, m.mend+", or define the collector"
		}
		c.warn(path, m)
	}
}

// connectCollector returns a provider's collector as one workload's proxy reaches it, or nil. What is
// wrong for every workload is left to [referenceCheck.collector].
func (c *Compiler) connectCollector(r *memo.Reader, w *config.Workload, workload *planv1.Workload, p extensionProvider) (*planv1.Collector, []config.Finding) {
	spec, has := collectorOf(p)
	if !has {
		return nil, nil
	}
	collector, err := c.compileCollector(r, spec)
	if err != nil {
		return nil, nil
	}
	if collector.Layer, err = c.connectCallee(r, w, workload, hostname.Name(collector.Host)); err != nil {
		return nil, []config.Finding{{
			Severity: config.Warning, Reason: config.DestinationHidden, Object: config.MeshRef(), Field: p.path,
			Message: fmt.Sprintf("%v, so its proxies send the collector nothing", err), Mend: "add the namespace to the collector's exportTo",
		}}
	}
	return collector, nil
}
