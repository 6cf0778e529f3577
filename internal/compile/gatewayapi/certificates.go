package gatewayapi

import (
	"cmp"
	"crypto/tls"
	"slices"
	"strings"

	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/memo"
	"github.com/clewmesh/clew/internal/trust"
)

// terminateMode is Istio's option for a listener that asks for clients' certificates.
const terminateMode = "gateway.istio.io/tls-terminate-mode"

var clientsByMode = map[gatewayv1.AnnotationValue]planv1.ServerTLS_Clients{
	"": planv1.ServerTLS_ANYONE, "SIMPLE": planv1.ServerTLS_ANYONE,
	"OPTIONAL_MUTUAL": planv1.ServerTLS_OPTIONAL, "MUTUAL": planv1.ServerTLS_VERIFIED, "ISTIO_MUTUAL": planv1.ServerTLS_MESH,
}

// keyPair returns a Secret that holds a certificate and its key, or the problem, with the given reason.
func (x *Resolver) keyPair(r *memo.Reader, at place, named gatewayv1.SecretObjectReference, reason config.Reason) (*config.SecretSpec, *Problem) {
	ref := secretOf(at.owner.Namespace, named)
	if problem := x.forbidden(r, at, ref); problem != nil {
		return nil, problem
	}
	if ref.Kind != config.KindSecret {
		return nil, at.problem(reason, "name a Secret", "a certificate comes from a Secret, and not from the kind %s", ref.Kind)
	}
	secret := find[*config.Secret](r, x, ref)
	if secret == nil {
		return nil, at.missing(reason, ref)
	}
	if _, err := tls.X509KeyPair(secret.Spec.Certificate, secret.Spec.Key); err != nil {
		return nil, at.problem(reason, "put a certificate and its key in tls.crt and tls.key", "%s cannot be used: %s", ref, strings.TrimPrefix(err.Error(), "tls: "))
	}
	return secret.Spec, nil
}

// authorities returns the certificates of a ConfigMap or a Secret, or the problem. wrongKind is its reason
// for anything else.
func (x *Resolver) authorities(r *memo.Reader, at place, ref config.Ref, wrongKind config.Reason) ([]byte, *Problem) {
	if ref.Kind != config.KindConfigMap && ref.Kind != config.KindSecret {
		return nil, at.problem(wrongKind, "name a ConfigMap", "authorities come from a ConfigMap or a Secret, and not from the kind %s", ref.Kind)
	}
	if problem := x.forbidden(r, at, ref); problem != nil {
		return nil, problem
	}
	var roots []byte
	switch found := x.around.Object(r, ref).(type) {
	case *config.CABundle:
		roots = []byte(found.Spec.Roots)
	case *config.Secret:
		roots = found.Spec.Roots
	default:
		problem := at.missing(config.InvalidCACertificateRef, ref)
		problem.Message += ", or has no " + config.CABundleKey
		return nil, problem
	}
	if _, err := trust.ParseRoots(roots); err != nil {
		return nil, at.problem(config.InvalidCACertificateRef, "put certificates there, in PEM", "%s cannot be used: %s %v", ref, config.CABundleKey, err)
	}
	return slices.Concat(roots, []byte("\n")), nil
}

// endTLS has a listener end TLS. Whatever is wrong makes it refuse every handshake, so that its
// clients do not come to a listener with a wider name.
func (x *Resolver) endTLS(r *memo.Reader, l *listener, gateway *config.APIGateway) {
	settings, at := ptr.Deref(l.TLS, gatewayv1.ListenerTLSConfig{}), l.field("tls")
	clients, known := clientsByMode[settings.Options[terminateMode]]
	out := &planv1.ServerTLS{Clients: clients}
	var first *config.SecretSpec
	var unusable problems
	switch {
	case !known:
		l.refusal = at.field("options").field(terminateMode).problem(config.UnsupportedValue, "",
			"must be SIMPLE, MUTUAL, OPTIONAL_MUTUAL or ISTIO_MUTUAL, not %q", settings.Options[terminateMode])
	case clients == planv1.ServerTLS_MESH:
	case len(settings.CertificateRefs) == 0:
		unusable.add(at.problem(config.InvalidCertificateRef, "name a Secret in certificateRefs", "ends TLS, but has no certificate"))
	default:
		for i, named := range settings.CertificateRefs {
			if secret, problem := x.keyPair(r, at.item("certificateRefs", i), named, config.InvalidCertificateRef); !unusable.add(problem) {
				first = cmp.Or(first, secret)
				out.KeyPairs = append(out.KeyPairs, &planv1.KeyPair{Certificate: &planv1.PEM{Text: secret.Certificate}, Key: &planv1.PEM{Text: secret.Key}})
			}
		}
	}
	switch validation, where := clientValidation(gateway, l); {
	case validation != nil && clients != planv1.ServerTLS_MESH:
		x.verifyClients(r, l, out, validation, where)
	case clients != planv1.ServerTLS_ANYONE && first != nil:
		if _, err := trust.ParseRoots(first.Roots); err != nil {
			unusable.add(at.item("certificateRefs", 0).problem(config.InvalidCertificateRef, "add the clients' authorities to it", "cannot verify clients: %s %v", config.CABundleKey, err))
		}
		if out.Roots = (&planv1.PEM{Text: first.Roots}); len(first.Revoked) > 0 {
			out.Revoked = &planv1.PEM{Text: first.Revoked}
		}
	}
	l.unresolved = append(unusable, l.unresolved...)
	if why := slices.Concat(unusable, listOf(l.refusal)); len(why) > 0 {
		out = &planv1.ServerTLS{Clients: out.Clients, Unavailable: why[0].Message}
	}
	l.tls = out
}

// clientValidation returns how a Gateway has an HTTPS listener verify clients, or nil, and where it says so.
func clientValidation(gateway *config.APIGateway, l *listener) (*gatewayv1.FrontendTLSValidation, place) {
	frontend, at := ptr.Deref(gateway.Spec.TLS, gatewayv1.GatewayTLSConfig{}).Frontend, place{gateway.Ref, "spec.tls.frontend"}
	if frontend == nil || l.Protocol != gatewayv1.HTTPSProtocolType {
		return nil, at
	}
	for i, port := range frontend.PerPort {
		if port.Port == l.Port {
			return port.TLS.Validation, at.item("perPort", i).field("tls").field("validation")
		}
	}
	return frontend.Default.Validation, at.field("default").field("validation")
}

func (x *Resolver) verifyClients(r *memo.Reader, l *listener, out *planv1.ServerTLS, validation *gatewayv1.FrontendTLSValidation, at place) {
	out.Clients, out.Roots = planv1.ServerTLS_VERIFIED, &planv1.PEM{}
	if validation.Mode == gatewayv1.AllowInsecureFallback {
		out.Clients, out.AdmitUnverified = planv1.ServerTLS_OPTIONAL, true
	}
	for i, named := range validation.CACertificateRefs {
		ref := refTo(kindOf(named.Group, named.Kind), at.owner.Namespace, named.Namespace, named.Name)
		if roots, problem := x.authorities(r, at.item("caCertificateRefs", i), ref, config.InvalidCACertificateKind); !l.unresolved.add(problem) {
			out.Roots.Text = append(out.Roots.Text, roots...)
		}
	}
	if len(out.Roots.Text) == 0 {
		l.refusal = at.problem(noValidAuthority, "", "no authority can be had, so no client can be verified")
	}
}

// backendCredential returns what a Gateway shows to its backends, or nil, and any problem with it.
func (x *Resolver) backendCredential(r *memo.Reader, gateway *config.APIGateway) (*planv1.ClientCredential, *Problem) {
	backend := ptr.Deref(gateway.Spec.TLS, gatewayv1.GatewayTLSConfig{}).Backend
	if backend == nil || backend.ClientCertificateRef == nil {
		return nil, nil
	}
	secret, problem := x.keyPair(r, place{gateway.Ref, "spec.tls.backend.clientCertificateRef"}, *backend.ClientCertificateRef, config.InvalidClientCertificateRef)
	if problem != nil {
		return &planv1.ClientCredential{Unavailable: problem.Message}, problem
	}
	return &planv1.ClientCredential{Certificate: secret.Certificate, Key: secret.Key}, nil
}
