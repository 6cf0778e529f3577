package tracing

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"strings"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/decide"
	"github.com/clewmesh/clew/internal/message"
	"github.com/clewmesh/clew/internal/proxy/telemetry"
	"github.com/clewmesh/clew/internal/proxy/telemetry/attribute"
	"github.com/clewmesh/clew/internal/proxy/telemetry/otlp"
)

// maxValue bounds a span's name and each of its tags, most of which a client chooses.
const maxValue = 4 << 10

func cut(text string, limit int) string { return text[:min(len(text), limit)] }

// tag adds one that the span does not have, unless its value is empty.
func (d *draft) tag(name, value string) {
	if value != "" {
		d.Attributes = append(d.Attributes, otlp.Attribute{Name: name, Value: cut(value, maxValue)})
	}
}

func (d *draft) replaceTag(name, value string) {
	if value != "" {
		d.Attributes = slices.DeleteFunc(d.Attributes, func(a otlp.Attribute) bool { return a.Name == name })
		d.tag(name, value)
	}
}

func (d *draft) tagAsPlanned(t *Tracer, r *telemetry.Record) {
	for _, tag := range t.fixed {
		d.replaceTag(tag.Name, tag.Value)
	}
	for _, tag := range t.headers {
		value, _ := r.Request.Value(tag.GetHeader())
		d.replaceTag(tag.Name, cmp.Or(value, tag.Fallback))
	}
}

func (d *draft) tagByTemplates(tags []templateTag, r *telemetry.Record) {
	var value []byte
	for _, tag := range tags {
		value = value[:0]
		for _, part := range tag.parts {
			if len(value) < maxValue {
				value, _ = part.Append(value, r)
			}
		}
		d.replaceTag(tag.name, string(value))
	}
}

func (d *draft) tagRequest(r *telemetry.Record, maxPath int) {
	header, path := r.Request.Header, cut(r.Path, maxPath)
	d.tag("guid:x-request-id", first(header, message.RequestIDHeader))
	d.tag("guid:x-client-trace-id", first(header, clientTraceHeader))
	d.tag("http.url", r.Request.Scheme+"://"+r.Authority+path+cut(r.Query, maxPath-len(path)))
	d.tag("http.method", r.Method)
	d.tag("http.protocol", protocolOf(r))
	d.tag("user_agent", cmp.Or(first(header, "user-agent"), "-"))
	d.tag("downstream_cluster", "-")
	if r.Hop.Source.IsValid() {
		d.tag("peer.address", r.Hop.Source.String())
	}
	d.tag("request_size", strconv.FormatInt(r.Received.Body, 10))
	d.tag("response_size", strconv.FormatInt(r.Sent.Body, 10))
}

func (d *draft) tagOutcome(r *telemetry.Record, status int, flags decide.Flags) {
	d.tag("component", "proxy")
	if cluster := clusterOf(r); cluster != "" {
		d.tag("upstream_cluster", cluster)
		d.tag("upstream_cluster.name", cluster+";")
	}
	d.tag("http.status_code", strconv.Itoa(status))
	d.tag("response_flags", cmp.Or(flags.String(), "-"))
	if status == 0 || status >= http.StatusInternalServerError {
		d.tagError()
	}
	// OpenTelemetry's conventions also count a 4xx against a client.
	d.Failed = d.Failed || d.Kind == otlp.Client && status >= http.StatusBadRequest
}

func (d *draft) tagError() {
	d.replaceTag("error", "true")
	d.Failed = true
}

func (d *draft) tagGRPC(r *telemetry.Record) {
	d.tag("grpc.path", r.Path)
	d.tag("grpc.authority", r.Authority)
	d.tag("grpc.content_type", first(r.Request.Header, "content-type"))
	d.tag("grpc.timeout", first(r.Request.Header, "grpc-timeout"))
	d.tag("grpc.status_code", r.GRPCStatus())
	d.tag("grpc.message", cmp.Or(first(r.ResponseTrailer, "grpc-message"), first(r.ResponseHeader, "grpc-message")))
	switch r.GRPCStatus() {
	case "2", "4", "8", "12", "13", "14", "15": // those that are the server's fault
		d.tagError()
	}
}

func (d *draft) tagRules(r *telemetry.Record) {
	for _, decider := range [...]struct {
		tag  string
		rule *planv1.Origin
	}{{"clew.rule", r.Rule}, {"clew.policy", r.Policy}} {
		if decider.rule != nil {
			d.tag(decider.tag, strings.TrimSpace(decide.Resource(decider.rule)+" "+decide.Field(decider.rule)))
		}
	}
	const deny, allow = "istio.authorization.dry_run.deny_policy.", "istio.authorization.dry_run.allow_policy."
	run := r.Clearance.DryRun
	// An ALLOW policy refuses as a whole, for the lack of a rule that matches.
	index, byRule := strings.CutPrefix(decide.Field(run.Rule), "rules")
	name := func() string { return "ns[" + run.Rule.Namespace + "]-policy[" + run.Rule.Name + "]-rule" + index }
	switch {
	case run.Result == decide.WouldRefuse && byRule:
		d.tag(deny+"name", name())
		d.tag(deny+"result", "denied")
	case run.Result == decide.WouldRefuse:
		d.tag(allow+"result", "denied")
	case run.Result == decide.WouldAdmit && byRule:
		d.tag(allow+"name", name())
		d.tag(allow+"result", "allowed")
	case run.Result == decide.WouldAdmit:
		d.tag(deny+"result", "allowed")
	}
}

func protocolOf(r *telemetry.Record) string {
	return attribute.Read(r, planv1.Attribute_REQUEST_PROTOCOL, "").String()
}

func clusterOf(r *telemetry.Record) string {
	return attribute.Read(r, planv1.Attribute_CLUSTER_NAME, "").String()
}
