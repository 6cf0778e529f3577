package install

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/clewmesh/clew/internal/install/manifest"
)

const (
	// interval is the time between two looks at what is waited for.
	interval = 500 * time.Millisecond
	// patience is how long things may seem hopeless. The kubelet tries three times in it.
	patience = 45 * time.Second
)

// state is how something that is waited for stands.
type state struct {
	done bool
	// why says what it is still waiting for.
	why string
	// hopeless says that it is unlikely to be done unless somebody acts.
	hopeless bool
}

var vanished = state{why: "somebody has deleted it", hopeless: true}

// look finds out how something stands now.
type look func(context.Context) (state, error)

// steadily believes that pods have become ready only when it sees so twice running. A kubelet may call a
// new pod ready, take that back within milliseconds, and put it right a second later.
func steadily(at look) look {
	last := state{done: true} // what was never seen waiting needs no second look
	return func(ctx context.Context) (state, error) {
		now, err := at(ctx)
		before := last
		if last = now; now.done && !before.done {
			return state{why: before.why}, err
		}
		return now, err
	}
}

// await looks at an object until it is done, and reports each change. It then says that the object is
// as outcome says, unless that is "". It gives up at the timeout, or sooner if things stay hopeless.
func (in *Installer) await(ctx context.Context, ref manifest.Ref, outcome string, at look) error {
	start := time.Now()
	hopeful, said := start, ""
	for first := true; ; first = false {
		now, err := at(ctx)
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err):
			return err
		case err != nil:
			// An API server may restart, but one that stays away is not waited for in vain.
			now = state{why: err.Error(), hopeless: true}
		case now.done:
			if outcome != "" {
				in.progressf("%s: %s", ref, outcome)
			}
			return nil
		}
		if !now.hopeless {
			hopeful = time.Now()
		}
		if time.Since(start) >= in.Timeout || time.Since(hopeful) >= patience {
			return fmt.Errorf("gave up on %s after %s: %s", ref, time.Since(start).Round(time.Second), now.why)
		}
		// What is done by the second look is not worth a line.
		if now.why != said && !first {
			said = now.why
			in.progressf("%s: waiting: %s", ref, now.why)
		}
		select {
		case <-ctx.Done():
		case <-time.After(interval):
		}
	}
}
