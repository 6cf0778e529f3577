package proxy

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	authv3 "github.com/envoyproxy/go-control-plane/envoy/service/auth/v3"
	"golang.org/x/net/http/httpguts"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/clewmesh/clew/internal/decide"
	"github.com/clewmesh/clew/internal/message"
	"github.com/clewmesh/clew/internal/plan"
)

// askOverGRPC calls Check of Envoy's Authorization service.
func (c *consultation) askOverGRPC(a *decide.Authorizer, target *decide.Target, body excerpt) (ruling, error) {
	ctx, cancel := context.WithCancelCause(c.proxy.ctx)
	defer cancel(nil)
	defer c.watch(func() { cancel(message.ErrClientGone) })()
	ctx, stop := context.WithTimeoutCause(ctx, a.Timeout.AsDuration(), message.ErrTimeout)
	defer stop()
	response, err := c.check(ctx, target, c.checkRequest(a, body))
	switch {
	case err != nil:
		return ruling{}, cmp.Or(context.Cause(ctx), err)
	case response.GetErrorResponse() != nil:
		return ruling{}, errors.New("it answered with an error")
	case codes.Code(response.GetStatus().GetCode()) != codes.OK:
		denial := response.GetDeniedResponse()
		refusal := decide.Refusal{Status: int(denial.GetStatus().GetCode()), Body: denial.GetBody()}
		if refusal.Status < http.StatusOK || refusal.Status > 599 {
			refusal.Status = http.StatusForbidden
		}
		return ruling{refuses: true, refusal: refusal, toClient: fieldsOf(denial.GetHeaders()...)}, nil
	case c.stream != nil:
		amend(c.stream.Request(), response.GetOkResponse())
	}
	return ruling{toClient: fieldsOf(response.GetOkResponse().GetResponseHeadersToAdd()...)}, nil
}

// check tries endpoints until one is available.
func (c *consultation) check(ctx context.Context, target *decide.Target, request *authv3.CheckRequest) (response *authv3.CheckResponse, err error) {
	choices := chooser{session: c.caller(), engine: c.engine, cluster: target.Cluster}
	choices.deadline, _ = ctx.Deadline()
	defer choices.close()
	for range connectAttempts {
		next, none := choices.next()
		if none != nil {
			return nil, cmp.Or(err, none)
		}
		response, err = c.proxy.authorizers.check(ctx, c.proxy, authorizerKey{next.upstream, target.Host}, request)
		if err == nil {
			choices.finished(http.StatusOK, nil)
		} else {
			choices.finished(0, cmp.Or(context.Cause(ctx), err))
		}
		if status.Code(err) != codes.Unavailable {
			break
		}
	}
	return response, err
}

// asText makes bytes fit for a protobuf string. A request that could not be encoded would pass for a
// failure of the authorizer, which failOpen lets through.
func asText(text string) string { return strings.ToValidUTF8(text, "!") }

func socketAddress(address netip.AddrPort) *corev3.Address {
	return &corev3.Address{Address: &corev3.Address_SocketAddress{SocketAddress: &corev3.SocketAddress{
		Address: address.Addr().String(), PortSpecifier: &corev3.SocketAddress_PortValue{PortValue: uint32(address.Port())},
	}}}
}

func (c *consultation) checkRequest(a *decide.Authorizer, body excerpt) *authv3.CheckRequest {
	attributes := &authv3.AttributeContext{
		Source:      &authv3.AttributeContext_Peer{Address: socketAddress(netip.AddrPortFrom(c.hop.ClientAddress(nil), 0))},
		Destination: &authv3.AttributeContext_Peer{Address: socketAddress(c.hop.Destination), Principal: c.engine.Workload().Identity},
		TlsSession:  &authv3.AttributeContext_TLSSession{Sni: asText(c.hop.SNI)},
	}
	if principal := c.hop.Peer.Principal; principal != "" {
		attributes.Source.Principal = plan.IdentityScheme + asText(principal)
	}
	if c.stream == nil {
		return &authv3.CheckRequest{Attributes: attributes}
	}
	r := c.stream.Request()
	described := &authv3.AttributeContext_HttpRequest{
		Method: r.Method, Scheme: r.Scheme, Host: asText(r.Authority), Path: asText(r.Target), Size: r.Length, Protocol: "HTTP/1.1",
	}
	if r.HTTP2 {
		described.Protocol = "HTTP/2"
	}
	headers := map[string]string{":method": r.Method, ":scheme": r.Scheme, ":authority": described.Host, ":path": described.Path}
	values := map[string][]string{}
	for _, field := range r.Header {
		if name := strings.ToLower(field.Name); name != "host" && name != partialBodyHeader {
			values[name] = append(values[name], field.Value)
		}
	}
	for _, field := range body.mark {
		values[field.Name] = []string{field.Value}
	}
	for name, list := range values {
		separator := ","
		if name == "cookie" {
			separator = "; "
		}
		headers[name] = asText(strings.Join(list, separator))
	}
	if described.Headers, described.Id = headers, headers[message.RequestIDHeader]; a.Body.GetAsBytes() {
		described.RawBody = body.bytes
	} else {
		described.Body = asText(string(body.bytes))
	}
	attributes.Request = &authv3.AttributeContext_Request{Time: timestamppb.Now(), Http: described}
	return &authv3.CheckRequest{Attributes: attributes}
}

// fieldsOf passes over what cannot be written as a header.
func fieldsOf(options ...*corev3.HeaderValueOption) (fields message.Header) {
	for _, option := range options {
		header := option.GetHeader()
		name, value := header.GetKey(), cmp.Or(header.GetValue(), string(header.GetRawValue()))
		if httpguts.ValidHeaderFieldName(name) && httpguts.ValidHeaderFieldValue(value) {
			fields.Add(name, strings.Trim(value, " \t"))
		}
	}
	return fields
}

// amend makes the changes that an authorizer attaches to its agreement. ok may be nil.
func amend(r *message.Request, ok *authv3.OkHttpResponse) {
	for _, option := range ok.GetHeaders() {
		if fields := fieldsOf(option); option.GetAppend().GetValue() { //nolint:staticcheck // it is what Envoy goes by here
			r.Header = append(r.Header, slices.DeleteFunc(fields, framesMessage)...)
		} else {
			r.Header.Delete(option.GetHeader().GetKey()) // a value that cannot be written must not leave the caller's
			override(&r.Header, fields)
		}
	}
	for _, name := range ok.GetHeadersToRemove() {
		if !framesMessage(message.Field{Name: name}) {
			r.Header.Delete(name)
		}
	}
	if len(ok.GetQueryParametersToSet())+len(ok.GetQueryParametersToRemove()) == 0 {
		return
	}
	path, rawQuery, _ := strings.Cut(r.Target, "?")
	query, _ := url.ParseQuery(rawQuery) // what cannot be read is left out
	for _, parameter := range ok.GetQueryParametersToSet() {
		query.Set(parameter.GetKey(), parameter.GetValue())
	}
	for _, name := range ok.GetQueryParametersToRemove() {
		query.Del(name)
	}
	r.Target = strings.TrimSuffix(path+"?"+query.Encode(), "?")
}
