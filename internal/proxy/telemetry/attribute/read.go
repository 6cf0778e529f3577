package attribute

import (
	"encoding/hex"
	"net/netip"
	"strings"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/decide"
	"github.com/clewmesh/clew/internal/message"
	"github.com/clewmesh/clew/internal/plan"
	"github.com/clewmesh/clew/internal/proxy/telemetry"
)

const (
	// Envoy's numbers for the direction of a listener.
	inbound, outbound = 1, 2
)

// Read returns an attribute, for those that take one by its key. Only a certificate's fields, an error's
// text and a repeated header allocate.
func Read(r *telemetry.Record, attribute planv1.Attribute, key string) Value {
	isHTTP, arrives := r.Method != "", r.Hop.Side == decide.Arriving
	switch attribute {
	case planv1.Attribute_REQUEST_HEADER:
		if r.Request != nil {
			return found(r.Request.Value(key))
		}
	case planv1.Attribute_REQUEST_URL_PATH:
		if r.Request != nil {
			return text(r.Request.Path())
		}
	case planv1.Attribute_REQUEST_QUERY:
		if r.Request != nil {
			_, query, _ := strings.Cut(r.Request.Target, "?")
			return text(query)
		}
	case planv1.Attribute_REQUEST_PROTOCOL:
		if r.Request != nil && r.Request.HTTP2 {
			return text("HTTP/2")
		}
		return found("HTTP/1.1", r.Request != nil)
	case planv1.Attribute_REQUEST_TIME:
		return Value{Type: Timestamp, Number: r.Start.UnixNano()}
	case planv1.Attribute_REQUEST_DURATION:
		return Value{Type: Duration, Number: int64(r.Duration)}
	case planv1.Attribute_REQUEST_SIZE:
		return integer(r.Received.Body)
	case planv1.Attribute_REQUEST_TOTAL_SIZE:
		return integer(r.Received.Head + r.Received.Body)
	case planv1.Attribute_REQUEST_HEADERS_BYTES:
		return integer(r.Received.Head)

	case planv1.Attribute_RESPONSE_HEADER:
		if key == ":status" {
			return found(integer(r.SentStatus()).String(), r.Status != 0)
		}
		return found(r.ResponseHeader.Get(key))
	case planv1.Attribute_RESPONSE_TRAILER:
		return found(r.ResponseTrailer.Get(key))
	case planv1.Attribute_RESPONSE_CODE:
		return integer(r.SentStatus()).when(r.Status != 0)
	case planv1.Attribute_RESPONSE_CODE_DETAILS:
		return details(r)
	case planv1.Attribute_RESPONSE_FLAGS:
		return integer(int64(flagsOf(r)))
	case planv1.Attribute_RESPONSE_GRPC_STATUS:
		return integer(int(r.GRPCCode())).when(r.Status != 0)
	case planv1.Attribute_RESPONSE_SIZE:
		return integer(r.Sent.Body)
	case planv1.Attribute_RESPONSE_TOTAL_SIZE:
		return integer(r.Sent.Head + r.Sent.Body)
	case planv1.Attribute_RESPONSE_HEADERS_BYTES:
		return integer(r.Sent.Head)

	case planv1.Attribute_SOURCE_ADDRESS:
		return composed(r, func(out []byte, r *telemetry.Record) []byte { return r.Hop.Client(r.Request).AppendTo(out) }).when(r.Hop.Source.IsValid())
	case planv1.Attribute_SOURCE_PORT:
		return port(r.Hop.Client(r.Request))
	case planv1.Attribute_DESTINATION_ADDRESS:
		return composed(r, func(out []byte, r *telemetry.Record) []byte { return r.Hop.Destination.AppendTo(out) }).when(r.Hop.Destination.IsValid())
	case planv1.Attribute_DESTINATION_PORT:
		return port(r.Hop.Destination)
	case planv1.Attribute_CONNECTION_MTLS:
		return boolean(r.Hop.Peer.Principal != "" || r.Hop.TLS != nil && len(r.Hop.TLS.PeerCertificates) > 0)
	case planv1.Attribute_CONNECTION_SERVER_NAME:
		return text(r.Hop.SNI)
	case planv1.Attribute_CONNECTION_TLS_VERSION:
		return unlessEmpty(r.Hop.TellTLS(planv1.ValuePart_TLS_VERSION))
	case planv1.Attribute_CONNECTION_LOCAL_URI:
		return found(r.Self.GetIdentity(), r.Caller != nil)
	case planv1.Attribute_CONNECTION_PEER_URI:
		if r.Hop.Peer.Principal != "" {
			return composed(r, func(out []byte, r *telemetry.Record) []byte {
				return append(append(out, plan.IdentityScheme...), r.Hop.Peer.Principal...)
			})
		}
		return firstOf(r.Hop.TellTLS(planv1.ValuePart_CERTIFICATE_URIS))
	case planv1.Attribute_CONNECTION_PEER_NAME:
		return firstOf(r.Hop.TellTLS(planv1.ValuePart_CERTIFICATE_NAMES))
	case planv1.Attribute_CONNECTION_PEER_SUBJECT:
		return unlessEmpty(r.Hop.TellTLS(planv1.ValuePart_CERTIFICATE_SUBJECT))
	case planv1.Attribute_CONNECTION_PEER_DIGEST:
		return unlessEmpty(r.Hop.TellTLS(planv1.ValuePart_CERTIFICATE_HASH))
	case planv1.Attribute_CONNECTION_TERMINATION_DETAILS:
		return terminationDetails(r).when(!isHTTP)

	case planv1.Attribute_UPSTREAM_ADDRESS:
		return composed(r, func(out []byte, r *telemetry.Record) []byte { return r.Upstream.AppendTo(out) }).when(r.Upstream.IsValid())
	case planv1.Attribute_UPSTREAM_PORT:
		return port(r.Upstream)
	case planv1.Attribute_UPSTREAM_LOCAL_ADDRESS:
		return composed(r, func(out []byte, r *telemetry.Record) []byte { return r.UpstreamLocal().AppendTo(out) }).when(r.UpstreamLocal().IsValid())
	case planv1.Attribute_UPSTREAM_LOCAL_URI:
		return found(r.Self.GetIdentity(), r.MTLS && !arrives)
	case planv1.Attribute_UPSTREAM_PEER_URI:
		return found(string(r.ReceiverIdentity), !arrives && r.Peer.Party().Principal != "")
	case planv1.Attribute_UPSTREAM_FAILURE:
		if r.Err != nil && r.Flags.Has(decide.ConnectFailure) {
			return oneWord(r.Err)
		}
		return found("", r.Attempts > 0)
	case planv1.Attribute_UPSTREAM_ATTEMPTS:
		return integer(r.Attempts)

	case planv1.Attribute_CLUSTER_NAME:
		return clusterName(r)
	case planv1.Attribute_ROUTE_NAME:
		return routeName(r).when(isHTTP)
	case planv1.Attribute_LISTENER_DIRECTION:
		if arrives {
			return integer(inbound)
		}
		return integer(outbound)

	case planv1.Attribute_CALLER:
		return partyField(r.Peer.Party(), key).when(arrives)
	case planv1.Attribute_RECEIVER:
		return partyField(r.Peer.Party(), key).when(!arrives)
	case planv1.Attribute_OWN:
		return partyField(r.Own(), key)
	case planv1.Attribute_CALLER_LABEL:
		return label(r.Caller.GetLabels(), key)
	case planv1.Attribute_RECEIVER_LABEL:
		return label(r.ReceiverLabels, key)
	case planv1.Attribute_OWN_LABEL:
		return label(r.Self.GetLabels(), key)
	case planv1.Attribute_OWN_POD:
		_, pod := r.Pod.Split()
		return text(pod)

	case planv1.Attribute_RULE:
		return composed(r, func(out []byte, r *telemetry.Record) []byte { return appendOrigin(out, r.Rule) }).when(r.Rule != nil)
	case planv1.Attribute_POLICY:
		return composed(r, func(out []byte, r *telemetry.Record) []byte { return appendOrigin(out, r.Policy) }).when(r.Policy != nil)
	case planv1.Attribute_FLAG_LETTERS:
		if flagsOf(r) == 0 {
			return text("")
		}
		return composed(r, func(out []byte, r *telemetry.Record) []byte { return flagsOf(r).Append(out) })
	case planv1.Attribute_SERVICE:
		return unlessEmpty(r.Service)
	case planv1.Attribute_RESPONSE_DURATION:
		return Value{Type: Duration, Number: int64(r.Answered)}.when(r.Answered > 0)
	case planv1.Attribute_TRACE_ID:
		if r.Trace != [16]byte{} {
			return composed(r, appendTrace)
		} else if r.Request != nil {
			return traceID(r.Request.Header)
		}
	case planv1.Attribute_GRPC_STATUS_NAME:
		return found(r.GRPCCode().String(), r.Status != 0)
	case planv1.Attribute_ORIGINAL_PATH:
		return found(r.Path, r.Request != nil)
	case planv1.Attribute_UPSTREAM_IP:
		return composed(r, func(out []byte, r *telemetry.Record) []byte { return r.Upstream.Addr().AppendTo(out) }).when(r.Upstream.IsValid())
	default:
	}
	return Value{}
}

// oneWord keeps an error from being taken for several fields of a line.
func oneWord(err error) Value { return text(strings.ReplaceAll(err.Error(), " ", "_")) }

func port(address netip.AddrPort) Value { return integer(address.Port()).when(address.IsValid()) }

func firstOf(list string) Value {
	first, _, _ := strings.Cut(list, ",")
	return unlessEmpty(first)
}

func label(labels map[string]string, key string) Value {
	value, ok := labels[key]
	return found(value, ok)
}

func partyField(p plan.Party, field string) Value {
	switch field {
	case "namespace":
		return unlessEmpty(p.Namespace)
	case "workload":
		return unlessEmpty(p.Workload)
	case "app":
		return unlessEmpty(p.App)
	case "version":
		return unlessEmpty(p.Version)
	case "service":
		return unlessEmpty(p.Name)
	case "revision":
		return unlessEmpty(p.Revision)
	case "cluster":
		return found(plan.ClusterID, p.Workload != "")
	}
	return Value{}
}

// appendTrace writes an id of 64 bits in 16 digits, as Zipkin does.
func appendTrace(out []byte, r *telemetry.Record) []byte {
	if [8]byte(r.Trace[:8]) == [8]byte{} {
		return hex.AppendEncode(out, r.Trace[8:])
	}
	return hex.AppendEncode(out, r.Trace[:])
}

// traceID is for a proxy that only passes on its caller's.
func traceID(header message.Header) Value {
	if parent, ok := header.Get("traceparent"); ok {
		_, rest, _ := strings.Cut(parent, "-")
		id, _, _ := strings.Cut(rest, "-")
		return unlessEmpty(id)
	}
	if id, ok := header.Get("x-b3-traceid"); ok {
		return text(id)
	}
	single, _ := header.Get("b3")
	id, _, hasSpan := strings.Cut(single, "-")
	return found(id, hasSpan)
}

// appendOrigin writes one word, such as VirtualService/shop/reviews:http[0].
func appendOrigin(out []byte, o *planv1.Origin) []byte {
	if out = append(out, o.Kind...); o.Name != "" {
		out = appendAll(out, "/", o.Namespace, "/", o.Name)
	}
	if field := decide.Field(o); field != "" {
		out = appendAll(out, ":", field)
	}
	return out
}

func appendAll(out []byte, texts ...string) []byte {
	for _, s := range texts {
		out = append(out, s...)
	}
	return out
}
