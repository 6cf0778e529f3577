package decide

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/message"
	"github.com/clewmesh/clew/internal/plan"
)

// Peer is an identity that a certificate has proved. The zero value is a caller that proved none.
type Peer struct {
	// Principal is the SPIFFE ID without "spiffe://".
	Principal   string
	TrustDomain string
	Namespace   string
	// ServiceAccount is "namespace/name".
	ServiceAccount string
}

// NewPeer takes a SPIFFE ID apart.
func NewPeer(id string) Peer {
	peer := Peer{Principal: strings.TrimPrefix(id, plan.IdentityScheme)}
	parts := strings.Split(peer.Principal, "/")
	if peer.TrustDomain = parts[0]; len(parts) == 5 && parts[1] == "ns" && parts[3] == "sa" {
		peer.Namespace, peer.ServiceAccount = parts[2], parts[2]+"/"+parts[4]
	}
	return peer
}

// Connection is what a policy can know of the connection that carries a request.
type Connection struct {
	Source      netip.Addr
	Destination netip.AddrPort
	Peer        Peer
	SNI         string
	Via         Via
}

// evidence is what a policy judges. request is nil for a connection that is not HTTP.
type evidence struct {
	*Hop
	request *message.Request
}

// attribute is what a condition tests. key is a header's name.
type attribute struct {
	kind planv1.Condition_Attribute
	key  string
}

type condition struct {
	*planv1.Condition
	attribute
	strings []stringMatch
	subnets []netip.Prefix
}

func newCondition(c *planv1.Condition) condition {
	prepared := condition{Condition: c, attribute: attribute{c.Attribute, c.Key}, subnets: parseSubnets(c.Subnets)}
	for _, match := range c.Strings {
		prepared.strings = append(prepared.strings, newStringMatch(match))
	}
	return prepared
}

// judgeable reports whether the evidence bears on the condition at all. That of TCP says nothing of
// requests, and an attribute that a newer control plane added is unknown here.
func (c *condition) judgeable(e evidence) bool {
	switch c.Attribute {
	case planv1.Condition_HOST, planv1.Condition_METHOD, planv1.Condition_PATH, planv1.Condition_HEADER, planv1.Condition_CLAIM, planv1.Condition_REQUEST_PRINCIPAL:
		return e.request != nil
	case planv1.Condition_PRINCIPAL, planv1.Condition_NAMESPACE, planv1.Condition_SERVICE_ACCOUNT, planv1.Condition_TRUST_DOMAIN,
		planv1.Condition_SOURCE_IP, planv1.Condition_REMOTE_IP, planv1.Condition_DESTINATION_IP, planv1.Condition_DESTINATION_PORT, planv1.Condition_SNI:
		return true
	default:
		return false
	}
}

// holds tests a judgeable condition, of a rule that refuses or of one that admits.
func (c *condition) holds(e evidence, refuses bool) bool {
	if ip, ok := c.address(e); ok {
		return slices.ContainsFunc(c.subnets, func(subnet netip.Prefix) bool { return subnet.Contains(ip) }) != c.Negated
	}
	if c.Attribute == planv1.Condition_DESTINATION_PORT {
		return slices.Contains(c.Ports, uint32(e.Destination.Port())) != c.Negated
	}
	if c.Attribute == planv1.Condition_CLAIM {
		return anyText(e.request.Token.Claim(c.Claim...), func(text string) bool { return text != "" && c.lists(text) }) != c.Negated
	}
	text, found := c.text(e)
	holds := (found && c.lists(text)) != c.Negated
	if c.Attribute == planv1.Condition_HEADER && holds != refuses && (refuses || c.Negated) {
		// Repeating a header must not hide one of its values from a list of what is unwanted.
		for _, field := range e.request.Header {
			if field.Is(c.Key) && (c.lists(field.Value) != c.Negated) == refuses {
				return refuses
			}
		}
	}
	return holds
}

func (c *condition) lists(text string) bool {
	for i := range c.strings {
		if c.strings[i].matches(text) {
			return true
		}
	}
	return false
}

func (c *condition) address(e evidence) (netip.Addr, bool) {
	switch c.Attribute {
	case planv1.Condition_SOURCE_IP:
		return e.Source, true
	case planv1.Condition_DESTINATION_IP:
		return e.Destination.Addr(), true
	case planv1.Condition_REMOTE_IP:
		return e.ClientAddress(e.request), true
	default:
		return netip.Addr{}, false
	}
}

// isText reports whether text gives all there is to it.
func (a attribute) isText() bool {
	switch a.kind {
	case planv1.Condition_PRINCIPAL, planv1.Condition_NAMESPACE, planv1.Condition_SERVICE_ACCOUNT, planv1.Condition_TRUST_DOMAIN, planv1.Condition_SNI,
		planv1.Condition_HOST, planv1.Condition_METHOD, planv1.Condition_PATH, planv1.Condition_HEADER, planv1.Condition_REQUEST_PRINCIPAL:
		return true
	default:
		return false
	}
}

func (a attribute) text(e evidence) (text string, found bool) {
	switch a.kind {
	case planv1.Condition_PRINCIPAL:
		text = e.Peer.Principal
	case planv1.Condition_NAMESPACE:
		text = e.Peer.Namespace
	case planv1.Condition_SERVICE_ACCOUNT:
		text = e.Peer.ServiceAccount
	case planv1.Condition_TRUST_DOMAIN:
		text = e.Peer.TrustDomain
	case planv1.Condition_SNI:
		text = e.SNI
	case planv1.Condition_HOST:
		text = e.request.Authority
	case planv1.Condition_METHOD:
		text = e.request.Method
	case planv1.Condition_PATH:
		text = e.request.Path()
	case planv1.Condition_HEADER:
		return e.request.Value(a.key)
	case planv1.Condition_REQUEST_PRINCIPAL:
		text = requestPrincipal(e.request.Token)
	default:
	}
	return text, text != ""
}

// describeFailure says why a judgeable condition does not hold.
func (c *condition) describeFailure(e evidence) string {
	what := strings.ToLower(strings.ReplaceAll(c.Attribute.String(), "_", " "))
	if c.Attribute == planv1.Condition_HEADER {
		what += " " + c.Key
	}
	value, found := c.text(e)
	if ip, ok := c.address(e); ok {
		value, found = ip.String(), true
	} else if c.Attribute == planv1.Condition_DESTINATION_PORT {
		value, found = fmt.Sprint(e.Destination.Port()), true
	}
	field := c.Field[strings.LastIndexByte(c.Field, '.')+1:]
	switch {
	case c.Attribute == planv1.Condition_CLAIM:
		claim, present := describeClaim(e.request.Token, c.Claim)
		if present && c.Negated {
			return claim + ", which is in " + field
		} else if present {
			return claim + ", which is not in " + field
		}
		return claim
	case !found && c.Attribute == planv1.Condition_REQUEST_PRINCIPAL:
		return "the request has no verified token with iss and sub to give a request principal"
	case !found && c.Attribute <= planv1.Condition_TRUST_DOMAIN:
		return "without mutual TLS the caller has no " + what
	case !found:
		return what + " is absent"
	case c.Negated:
		return fmt.Sprintf("%s %s is in %s", what, cmp.Or(value, `""`), field)
	}
	return fmt.Sprintf("%s %s is not in %s", what, cmp.Or(value, `""`), field)
}
