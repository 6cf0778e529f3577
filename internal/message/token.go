package message

import "google.golang.org/protobuf/types/known/structpb"

// Token is what is known of a request's end user. A nil Token knows nothing. It is immutable.
type Token struct {
	// Claims are those of a JWT that this proxy has verified, or nil.
	Claims *structpb.Struct
	// Supposed is for explanations: the claims of a well-signed JWT that the request is taken to carry.
	Supposed *structpb.Struct
}

// Verified reports whether there are claims to go by.
func (t *Token) Verified() bool { return t != nil && t.Claims != nil }

// Claim returns a verified claim, or nil. path ends in its name, after those that it is nested in.
func (t *Token) Claim(path ...string) (claim *structpb.Value) {
	if t == nil {
		return nil
	}
	within := t.Claims
	for _, name := range path {
		claim = within.GetFields()[name]
		within = claim.GetStructValue()
	}
	return claim
}
