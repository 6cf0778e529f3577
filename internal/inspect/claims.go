package inspect

import (
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/types/known/structpb"
)

// parseClaims reads claims such as "sub=ann", "realm.role=admin" or "[example.com/team]=shop". A value
// is text, unless it is a JSON list or object. A name that is given again makes a list.
func parseClaims(given []string) (*structpb.Struct, error) {
	claims := &structpb.Struct{Fields: map[string]*structpb.Value{}}
	for _, claim := range given {
		name, text, found := strings.Cut(claim, "=")
		path := strings.Split(name, ".")
		if strings.HasPrefix(name, "[") && strings.HasSuffix(name, "]") {
			path = strings.Split(name[1:len(name)-1], "][")
		} else if strings.Contains(name, "://") {
			path = []string{name}
		}
		if !found || slices.Contains(path, "") {
			return nil, fmt.Errorf("the claim %q must be of the form name=value", claim)
		}
		value := structpb.NewStringValue(text)
		if (strings.HasPrefix(text, "[") || strings.HasPrefix(text, "{")) && value.UnmarshalJSON([]byte(text)) != nil {
			return nil, fmt.Errorf(`the value of the claim %s is not JSON, such as ["a","b"]`, name)
		}
		if !addClaim(claims, path, value) {
			return nil, fmt.Errorf("the claim %s is given both with a value and with claims nested in it", name)
		}
	}
	return claims, nil
}

func addClaim(within *structpb.Struct, path []string, value *structpb.Value) (ok bool) {
	if within == nil {
		return false
	}
	if within.Fields == nil {
		within.Fields = map[string]*structpb.Value{}
	}
	switch earlier := within.Fields[path[0]]; {
	case len(path) > 1:
		if earlier == nil {
			within.Fields[path[0]] = structpb.NewStructValue(new(structpb.Struct))
		}
		return addClaim(within.Fields[path[0]].GetStructValue(), path[1:], value)
	case earlier == nil:
		within.Fields[path[0]] = value
	case earlier.GetStructValue() != nil:
		return false
	default:
		within.Fields[path[0]] = structpb.NewListValue(&structpb.ListValue{Values: append(items(earlier), items(value)...)})
	}
	return true
}

func items(value *structpb.Value) []*structpb.Value {
	if list := value.GetListValue(); list != nil {
		return list.Values
	}
	return []*structpb.Value{value}
}
