package decide

import (
	"encoding/base64"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/message"
)

const sharedSecret = "0123456789abcdef0123456789abcdef"

func secretRule() *tokenRule {
	return newTokenRule(&planv1.TokenRule{
		Keys:    `{"kty":"oct","k":"` + base64.RawURLEncoding.EncodeToString([]byte(sharedSecret)) + `"}`,
		Headers: []*planv1.TokenHeader{{Name: "authorization", Prefix: "Bearer "}}, Query: []string{"t"}, Cookies: []string{"t"},
	})
}

func TestARememberedTokenStillExpires(t *testing.T) {
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.HS256, Key: []byte(sharedSecret)}, nil)
	if err != nil {
		t.Fatal(err)
	}
	signed, _ := signer.Sign([]byte(`{"exp": 1000}`))
	text, _ := signed.CompactSerialize()
	rule := secretRule()
	first, _ := rule.verify(text, time.Unix(900, 0), nil)
	if again, refusal := rule.verify(text, time.Unix(1060, 0), nil); first == nil || again != first {
		t.Errorf("within the clock skew, got %p after %p: %v", again, first, refusal)
	}
	if _, refusal := rule.verify(text, time.Unix(1061, 0), nil); refusal != tokenExpired {
		t.Errorf("past it, got %v", refusal)
	}
}

func FuzzNoMadeUpTokenPasses(f *testing.F) {
	for _, seed := range []string{"Bearer a.b.c", "t=eyJhbGciOiJIUzI1NiJ9.e30.", `t="..";t=%zz&t`, "Bearer eyJhbGciOiJub25lIn0.e30.", "Bearer "} {
		f.Add(seed)
	}
	rule := secretRule()
	f.Fuzz(func(t *testing.T, text string) {
		r := &message.Request{Target: "/?" + text, Header: message.Header{{Name: "authorization", Value: text}, {Name: "cookie", Value: text}}}
		if token, refusal := rule.examine(r, nil, time.Unix(1, 0), nil); token != nil || refusal.Status == 0 {
			t.Errorf("got %v and %v", token, refusal)
		}
		r.Header.Delete("cookie")
		if rule.removeTokens(r); len(rule.find(r)) > 0 {
			t.Errorf("tokens are left in %v", r)
		}
	})
}
