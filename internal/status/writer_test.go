package status

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	eventsv1 "k8s.io/api/events/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	dynamicfake "k8s.io/client-go/dynamic/fake"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	replicav1 "github.com/clewmesh/clew/api/replica/v1"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/config/cluster"
	"github.com/clewmesh/clew/internal/control"
	"github.com/clewmesh/clew/internal/kube"
)

// stage plays the API server, the informer and one proxy for a writer, in simulated time.
type stage struct {
	t      *testing.T
	ledger *Ledger

	mu       sync.Mutex
	resource cluster.Resource
	version  int
	proxy    *replicav1.Proxy
	down     bool
	starting bool
	primary  bool
	log      []string
}

func newStage(t *testing.T) *stage {
	s := &stage{t: t, ledger: NewLedger(), resource: *gateway(0), version: 1, proxy: at("a", 100), primary: true}
	typed, dynamic := fake.NewClientset(), dynamicfake.NewSimpleDynamicClient(runtime.NewScheme())
	dynamic.PrependReactor("patch", "gateways", s.patch)
	typed.PrependReactor("create", "events", func(action clienttesting.Action) (bool, runtime.Object, error) {
		event := action.(clienttesting.CreateAction).GetObject().(*eventsv1.Event)
		s.change(func() { s.log = append(s.log, "Event "+event.Reason) })
		if len(event.Note) > 1024 {
			t.Errorf("an Event's note has %d bytes", len(event.Note))
		}
		return true, event, nil
	})
	writer := &Writer{
		Cluster: &kube.Cluster{Interface: typed, Dynamic: dynamic}, Ledger: s.ledger, Wrote: func(error) {}, Log: slog.New(slog.DiscardHandler),
		Survey: func(context.Context) (survey Survey) {
			s.change(func() { survey.Reports = append(survey.Reports, report("r", s.ledger, s.proxy)) })
			return survey
		},
		Primary: func() (primary bool) {
			s.change(func() { primary = s.primary })
			return primary
		},
	}
	var running sync.WaitGroup
	running.Go(func() { writer.Run(t.Context()) })
	t.Cleanup(running.Wait)
	return s
}

func (s *stage) change(do func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	do()
}

func (s *stage) patch(action clienttesting.Action) (_ bool, _ runtime.Object, err error) {
	var patch struct {
		Metadata struct{ ResourceVersion string }
		Status   struct{ Conditions []json.RawMessage }
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.down {
		return true, nil, errors.New("down")
	} else if s.starting {
		return true, nil, apierrors.NewNotFound(action.GetResource().GroupResource(), "")
	}
	if err := json.Unmarshal(action.(clienttesting.PatchAction).GetPatch(), &patch); err != nil || patch.Metadata.ResourceVersion != s.resource.ResourceVersion {
		s.t.Errorf("a patch of version %s: %v", patch.Metadata.ResourceVersion, err)
	}
	programmed, _ := find(patch.Status.Conditions, Programmed)
	s.log, s.resource.Conditions = append(s.log, string(programmed.Reason)), patch.Status.Conditions
	s.resource.ResourceVersion += "+"
	stored := s.resource
	time.AfterFunc(time.Second, func() { record(s.ledger, &stored, 0) })
	return true, nil, nil
}

// edit makes a new generation, which the proxy has yet to acknowledge.
func (s *stage) edit() {
	s.change(func() {
		s.version++
		s.resource.Generation++
		s.resource.ResourceVersion, s.proxy = strconv.Itoa(s.version), at("a", int64(s.version-1))
		stored := s.resource
		record(s.ledger, &stored, s.version, "a")
	})
}

func (s *stage) setProxy(proxy *replicav1.Proxy) { s.change(func() { s.proxy = proxy }) }

// want lets time pass, and demands exactly these writes and Events.
func (s *stage) want(wait time.Duration, want ...string) {
	s.t.Helper()
	time.Sleep(wait)
	s.mu.Lock()
	defer s.mu.Unlock()
	if !slices.Equal(s.log, want) {
		s.t.Fatalf("got %q, want %q", s.log, want)
	}
	s.log = nil
}

func TestAnEditThatIsAcknowledgedSoonTakesOneWrite(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStage(t)
		for range 2 {
			s.edit()
			s.want(time.Second)
			s.setProxy(at("a", 100))
			s.want(time.Hour, "Programmed")
		}
		s.setProxy(absent("a", true))
		s.want(time.Hour)
		if left := s.ledger.Rollouts(); len(left) > 0 {
			t.Errorf("the ledger still holds %v", left)
		}
	})
}

func TestEachChangeForTheWorseIsOneEvent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStage(t)
		s.edit()
		s.want(time.Hour, "Pending", "Event Pending")
		s.setProxy(at("a", 100))
		s.want(time.Minute, "Programmed")
		s.setProxy(rejecting("a", config.KindGateway))
		s.want(time.Hour, "Rejected", "Event Rejected")
		s.setProxy(at("a", 100))
		s.want(time.Minute, "Programmed")

		var published control.Published
		published.Findings = map[config.Ref][]config.Finding{
			s.resource.Ref: {{Severity: config.Error, Reason: config.InvalidSpec, Message: strings.Repeat("long ", 1000)}},
		}
		s.ledger.Record(nil, published)
		s.want(time.Hour, "NotAccepted", "Event InvalidSpec")
	})
}

func TestStatusIsWrittenOnceItCanBe(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStage(t)
		for _, obstacle := range []*bool{&s.down, &s.starting, &s.primary} {
			s.change(func() { *obstacle = !*obstacle })
			time.Sleep(time.Minute)
			s.edit()
			s.setProxy(at("a", 100))
			s.want(time.Minute)
			s.change(func() { *obstacle = !*obstacle })
			s.want(time.Minute, "Programmed")
		}
	})
}
