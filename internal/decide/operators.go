package decide

import (
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/hex"
	"encoding/pem"
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/message"
	"github.com/clewmesh/clew/internal/plan"
)

// scene is what the operators in a header's value tell of. Only a rule that has some gets one.
type scene struct {
	hop *Hop
	// client is settled before any edit, so that none can change it.
	client netip.AddrPort
	pod    string
	// start is the zero time in an explanation.
	start time.Time
	// response is nil while the request is being edited.
	request  *message.Request
	response *message.Response
}

func (e *Engine) newScene(hop Hop, r *message.Request, now time.Time) *scene {
	s := &scene{hop: &hop, client: hop.Client(r), start: now, request: r}
	_, s.pod = e.id.Split()
	return s
}

// hasOperators reports whether any of a rule's edits needs a scene.
func hasOperators(rule *planv1.HTTPRule) bool {
	all := []*planv1.HeaderEdits{rule.RequestHeaders, rule.ResponseHeaders}
	for _, target := range rule.GetForward().GetTargets() {
		all = append(all, target.RequestHeaders, target.ResponseHeaders)
	}
	return slices.ContainsFunc(all, func(edits *planv1.HeaderEdits) bool {
		return slices.ContainsFunc(slices.Concat(edits.GetSet(), edits.GetAdd()), func(h *planv1.Header) bool { return len(h.Parts) > 0 })
	})
}

// expand returns a value, unless it would be longer than room. Clients choose some of its text, as in the
// SNI or a certificate, so control characters are percent-encoded.
func (s *scene) expand(parts []*planv1.ValuePart, room int) (value string, fits bool) {
	var out []byte
	for _, part := range parts {
		text := s.tell(part)
		if part.Limit > 0 {
			text = text[:min(len(text), int(part.Limit))]
		}
		for i := range len(text) {
			if message.HasControl(text[i : i+1]) {
				out = fmt.Appendf(out, "%%%02X", text[i])
			} else {
				out = append(out, text[i])
			}
		}
		if len(out) > room {
			return "", false
		}
	}
	return message.TrimSpace(string(out)), true
}

// tell returns "" for what is not known.
func (s *scene) tell(part *planv1.ValuePart) string {
	switch kind := part.Kind; kind {
	case planv1.ValuePart_TEXT:
		return part.Text
	case planv1.ValuePart_REQUEST_HEADER:
		return either(s.request.Value, part)
	case planv1.ValuePart_RESPONSE_HEADER:
		return either(s.responseValue, part)
	case planv1.ValuePart_STATUS:
		status, _ := s.responseValue(":status")
		return status
	case planv1.ValuePart_POD:
		return s.pod
	case planv1.ValuePart_PROTOCOL:
		if s.request.HTTP2 {
			return "HTTP/2"
		}
		return "HTTP/1.1"
	case planv1.ValuePart_CLIENT_ADDRESS, planv1.ValuePart_CLIENT_IP, planv1.ValuePart_CLIENT_PORT:
		return string(AppendAddress(nil, kind, s.client))
	case planv1.ValuePart_PEER_ADDRESS, planv1.ValuePart_PEER_IP, planv1.ValuePart_PEER_PORT:
		return string(AppendAddress(nil, kind, netip.AddrPortFrom(s.hop.Source, s.hop.SourcePort)))
	case planv1.ValuePart_DIALLED_ADDRESS, planv1.ValuePart_DIALLED_IP, planv1.ValuePart_DIALLED_PORT:
		return string(AppendAddress(nil, kind, s.hop.Destination))
	case planv1.ValuePart_START_TIME, planv1.ValuePart_START_SECONDS, planv1.ValuePart_START_FRACTION:
		return string(AppendTime(nil, part, s.start))
	default:
		return s.hop.TellTLS(kind)
	}
}

func either(header func(name string) (string, bool), part *planv1.ValuePart) string {
	value, found := header(part.Text)
	if !found && part.Fallback != "" {
		value, _ = header(part.Fallback)
	}
	return value
}

func (s *scene) responseValue(name string) (value string, found bool) {
	switch {
	case s.response == nil:
		return "", false
	case name == ":status":
		return strconv.Itoa(s.response.Status), true
	}
	return s.response.Header.Get(name)
}

// AppendAddress writes as much of an address as a kind of part asks for, or nothing for an invalid one.
func AppendAddress(out []byte, kind planv1.ValuePart_Kind, address netip.AddrPort) []byte {
	switch {
	case !address.IsValid():
		return out
	case kind == planv1.ValuePart_CLIENT_IP, kind == planv1.ValuePart_PEER_IP, kind == planv1.ValuePart_DIALLED_IP:
		return address.Addr().AppendTo(out)
	case kind == planv1.ValuePart_CLIENT_PORT, kind == planv1.ValuePart_PEER_PORT, kind == planv1.ValuePart_DIALLED_PORT:
		return strconv.AppendUint(out, uint64(address.Port()), 10)
	}
	return address.AppendTo(out)
}

// AppendTime writes a time as a part asks for it, or nothing for the zero time.
func AppendTime(out []byte, part *planv1.ValuePart, t time.Time) []byte {
	switch {
	case t.IsZero():
		return out
	case part.Kind == planv1.ValuePart_START_SECONDS:
		return strconv.AppendInt(out, t.Unix(), 10)
	case part.Kind == planv1.ValuePart_START_FRACTION:
		// The layout needs its point.
		return slices.Delete(t.AppendFormat(out, ".000000000"), len(out), len(out)+1)
	}
	return t.UTC().AppendFormat(out, part.Text)
}

// TellTLS returns a fact about the client's TLS or its certificate, or "" if that is not known.
func (h *Hop) TellTLS(kind planv1.ValuePart_Kind) string {
	switch {
	case kind == planv1.ValuePart_SNI:
		return h.SNI
	case kind == planv1.ValuePart_CERTIFICATE_URIS && h.Peer.Principal != "": // an explanation knows that much
		return plan.IdentityScheme + h.Peer.Principal
	case h.TLS == nil:
		return ""
	case kind == planv1.ValuePart_TLS_VERSION:
		return strings.NewReplacer(" 1.0", "v1", " ", "v").Replace(tls.VersionName(h.TLS.Version))
	case len(h.TLS.PeerCertificates) == 0:
		return ""
	}
	return tellCertificate(kind, h.TLS.PeerCertificates[0])
}

func tellCertificate(kind planv1.ValuePart_Kind, leaf *x509.Certificate) string {
	switch kind {
	case planv1.ValuePart_CERTIFICATE_URIS:
		var uris []string
		for _, uri := range leaf.URIs {
			uris = append(uris, uri.String())
		}
		return strings.Join(uris, ",")
	case planv1.ValuePart_CERTIFICATE_NAMES:
		return strings.Join(leaf.DNSNames, ",")
	case planv1.ValuePart_CERTIFICATE_SUBJECT:
		return distinguishedName(leaf.RawSubject)
	case planv1.ValuePart_CERTIFICATE_ISSUER:
		return distinguishedName(leaf.RawIssuer)
	case planv1.ValuePart_CERTIFICATE_SERIAL:
		return hex.EncodeToString(leaf.SerialNumber.Bytes())
	case planv1.ValuePart_CERTIFICATE_HASH:
		return fmt.Sprintf("%x", sha256.Sum256(leaf.Raw))
	case planv1.ValuePart_CERTIFICATE:
		return strings.ReplaceAll(url.QueryEscape(string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: leaf.Raw}))), "+", "%20")
	default:
		return "" // a kind that a newer control plane added
	}
}

// distinguishedName keeps the certificate's own order, as RFC 2253 asks. A parsed [pkix.Name] has lost it.
func distinguishedName(raw []byte) string {
	var name pkix.RDNSequence
	if _, err := asn1.Unmarshal(raw, &name); err != nil {
		return ""
	}
	return name.String()
}
