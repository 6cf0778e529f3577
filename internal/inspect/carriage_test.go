package inspect

import (
	"strings"
	"testing"

	"google.golang.org/protobuf/types/known/durationpb"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/decide"
	"github.com/clewmesh/clew/internal/message"
)

func TestCarriageIsExplained(t *testing.T) {
	for want, carriage := range map[string]*planv1.Carriage{
		"declared as HTTP/2 or gRPC": {Version: planv1.Carriage_HTTP2},
		"h2UpgradePolicy is UPGRADE": {Version: planv1.Carriage_UPGRADED},
		"useClientProtocol is set":   {Version: planv1.Carriage_CLIENT},

		"after request number 2, and is closed once idle for 1s": {MaxRequests: 2, IdleTimeout: &durationpb.Duration{Seconds: 1}},
	} {
		var q inquiry
		q.request = new(message.Request)
		q.noteCarriage(nil, nil, &decide.Cluster{Carriage: carriage})
		if steps := q.trace.Steps; len(steps) != 1 || !strings.Contains(steps[0].Text, want) {
			t.Errorf("got %v, want %q", steps, want)
		}
	}
}
