package status

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/kube"
)

const (
	// patience is how long proxies get before a resource is called pending. Without it, every edit
	// would turn Programmed off and on again.
	patience = 3 * time.Second
	// The replicas are asked again soon after a change, and less and less often from then on.
	minInterval, maxInterval = 50 * time.Millisecond, 5 * time.Second

	parallelWrites = 8
	writeTimeout   = 30 * time.Second
)

// Writer keeps the status of resources true. Only the leader runs one.
type Writer struct {
	Cluster *kube.Cluster
	Ledger  *Ledger
	Survey  func(context.Context) Survey
	// Primary reports whether this revision speaks for the resources that name none.
	Primary func() bool
	// Replica is the name of the pod, for Events.
	Replica string
	// Wrote is told the outcome of each write.
	Wrote func(error)
	Log   *slog.Logger
}

// writes is a writer's memory from one round to the next.
type writes struct {
	mu sync.Mutex
	// unsettled holds the resources to look at again, whether or not they change.
	unsettled map[config.Ref]bool
	// replaced has the resourceVersion that a write has outdated, until the next one is heard of.
	replaced map[config.Ref]string
	// waiting has what the status of a resource that is pending says that it waits for, where that is all it lacks.
	waiting map[config.Ref]string
}

// Run writes status until ctx ends.
func (w *Writer) Run(ctx context.Context) {
	state := &writes{replaced: map[config.Ref]string{}}
	w.Ledger.touchAll()
	for interval, primary := minInterval, w.Primary(); ctx.Err() == nil; {
		if was := primary; w.Primary() != was {
			primary = !was
			w.Ledger.touchAll()
		}
		if w.round(ctx, state, primary); len(state.unsettled) == 0 {
			interval = maxInterval
		}
		select {
		case <-ctx.Done():
		case <-w.Ledger.news:
			interval = minInterval
			time.Sleep(minInterval) // for the proxies to answer
		case <-time.After(interval):
			interval = min(interval*3/2, maxInterval)
		}
	}
}

func (w *Writer) round(ctx context.Context, state *writes, primary bool) {
	// In this order, the survey is no older than the entries.
	entries, changed := w.Ledger.take(state.unsettled)
	progress, waiting := w.Survey(ctx).progress(), state.waiting
	state.unsettled, state.waiting = map[config.Ref]bool{}, map[config.Ref]string{}
	for ref := range progress.rejections {
		state.unsettled[ref] = true
	}
	var writing errgroup.Group
	writing.SetLimit(parallelWrites)
	for _, e := range entries {
		if awaited, waits := waiting[e.Ref]; waits && !changed[e.Ref] && progress.rejections[e.Ref] == nil && awaited == progress.awaited(e.Resource) {
			state.wait(e.Ref, awaited)
		} else if e.Revision != "" || primary {
			writing.Go(func() error {
				w.update(ctx, state, e, progress)
				return nil
			})
		}
	}
	_ = writing.Wait() // none fails
}

func (w *Writer) update(ctx context.Context, state *writes, e entry, progress progress) {
	makeDraft := draftIstio
	if e.hasOwnForm() {
		makeDraft = draftAPI
	}
	d, err := makeDraft(e, progress, time.Now())
	if d.rollout.Reason == Pending || d.rollout.Reason == Rejected {
		state.retry(e.Ref)
	}
	if d.rollout.Reason == Pending && err == nil && d.status == nil {
		state.wait(e.Ref, progress.awaited(e.Resource))
	}
	if state.outdated(e) || d.rollout.Reason == Pending && time.Since(e.seen) < patience || err == nil && d.status == nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	if err == nil {
		err = w.patch(ctx, e, d.status)
	}
	switch {
	case err == nil:
		state.replace(e)
		w.Wrote(nil)
		for _, c := range d.worse {
			w.announce(ctx, e.Resource, c)
		}
	case apierrors.IsConflict(err), apierrors.IsNotFound(err):
		// The ledger will tell of a newer version, or of none. If not, it was an API server that is starting.
		state.retry(e.Ref)
	case context.Cause(ctx) != context.Canceled: //nolint:errorlint // it is never wrapped
		state.retry(e.Ref)
		w.Wrote(err)
		w.Log.Warn("cannot write status", "resource", e.String(), "error", err)
	}
}

// patch replaces whole lists, as a merge patch must. The resourceVersion keeps it from undoing
// what another controller has just written.
func (w *Writer) patch(ctx context.Context, e entry, status json.RawMessage) error {
	patch := fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q},"status":%s}`, e.ResourceVersion, status)
	_, err := w.Cluster.Dynamic.Resource(e.Type).Namespace(e.Namespace).
		Patch(ctx, e.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: kube.ControlApp}, "status")
	return err
}

func (s *writes) retry(ref config.Ref) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unsettled[ref] = true
}

func (s *writes) wait(ref config.Ref, awaited string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unsettled[ref], s.waiting[ref] = true, awaited
}

func (s *writes) replace(e entry) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.replaced[e.Ref] = e.ResourceVersion
}

// outdated reports whether a write has been made since the entry was read. The ledger will tell of it.
func (s *writes) outdated(e entry) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if version, written := s.replaced[e.Ref]; written && version == e.ResourceVersion {
		return true
	}
	delete(s.replaced, e.Ref)
	return false
}
