package decide

import (
	"encoding/base64"
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/types/known/structpb"

	"github.com/clewmesh/clew/internal/message"
)

// anyText reports whether a claim is a string that passes, or a list with one. As in Istio, numbers
// and booleans match nothing.
func anyText(claim *structpb.Value, passes func(string) bool) bool {
	isPassing := func(v *structpb.Value) bool {
		text, ok := v.GetKind().(*structpb.Value_StringValue)
		return ok && passes(text.StringValue)
	}
	return isPassing(claim) || slices.ContainsFunc(claim.GetListValue().GetValues(), isPassing)
}

// requestPrincipal returns "issuer/subject", or "" unless a verified token has both.
func requestPrincipal(token *message.Token) string {
	issuer, subject := token.Claim("iss").GetStringValue(), token.Claim("sub").GetStringValue()
	if issuer == "" || subject == "" {
		return ""
	}
	return issuer + "/" + subject
}

// dottedClaim returns the claim of that very name, or else the nested one that its dots lead to, or nil.
func dottedClaim(claims *structpb.Struct, name string) *structpb.Value {
	if claim := claims.GetFields()[name]; claim != nil {
		return claim
	}
	return (&message.Token{Claims: claims}).Claim(strings.Split(name, ".")...)
}

// routingClaim returns the path of the claim that a route's header match names, or nil for a header.
func routingClaim(name string) []string {
	const prefix = "@request.auth.claims"
	if len(name) <= len(prefix) || !strings.EqualFold(name[:len(prefix)], prefix) {
		return nil
	}
	switch rest := name[len(prefix):]; {
	case rest[0] == '.':
		return strings.Split(rest[1:], ".")
	case rest[0] == '[' && strings.HasSuffix(rest, "]"):
		return strings.Split(rest[1:len(rest)-1], "][")
	}
	return nil
}

// headerText returns a claim as a header's value, or "" if it cannot be one.
func headerText(claim *structpb.Value) string {
	switch kind := claim.GetKind().(type) {
	case *structpb.Value_StringValue:
		// A receiver would trim the spaces, and then read another name than the one that was signed.
		if text := kind.StringValue; !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r == 0x7f }) && strings.Trim(text, " ") == text {
			return text
		}
	case *structpb.Value_NumberValue:
		return strconv.FormatFloat(kind.NumberValue, 'f', -1, 64)
	case *structpb.Value_BoolValue:
		return strconv.FormatBool(kind.BoolValue)
	case *structpb.Value_ListValue, *structpb.Value_StructValue:
		return base64.StdEncoding.EncodeToString(compactJSON(claim))
	}
	return ""
}

func compactJSON(claim *structpb.Value) []byte {
	text, _ := json.Marshal(claim.AsInterface()) // it was read from JSON
	return text
}

// describeClaim says what a request has for a claim, as in `claim groups is ["dev"]`.
func describeClaim(token *message.Token, path []string) (_ string, present bool) {
	name := "claim " + strings.Join(path, ".")
	switch claim := token.Claim(path...); {
	case !token.Verified():
		return "the request has no verified token to give the " + name, false
	case claim == nil:
		return name + " is absent", false
	default:
		return name + " is " + string(compactJSON(claim)), true
	}
}
