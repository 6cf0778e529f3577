package proxy

import (
	"strings"
	"testing"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/message"
)

// Whatever a client sent, it has a key, and has the same one when it sends back a cookie that was made.
func FuzzAffinityCookie(f *testing.F) {
	for _, seed := range []string{"", "id=a", `x=1; id="a"`, "id=;id", `id="`} {
		f.Add(seed)
	}
	cookie := &planv1.AffinityCookie{Name: "id", Make: true, Attributes: "; HttpOnly"}
	f.Fuzz(func(t *testing.T, line string) {
		key, set := affinityCookie(message.Header{{Name: "Cookie", Value: line}}, cookie)
		made, _, _ := strings.Cut(set, ";")
		if again, setAgain := affinityCookie(message.Header{{Name: "cookie", Value: line + "; " + made}}, cookie); key == "" || again != key || setAgain != "" {
			t.Errorf("%q gave %q, then %q", line, key, again)
		}
	})
}
