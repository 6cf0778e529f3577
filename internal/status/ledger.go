package status

import (
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	replicav1 "github.com/clewmesh/clew/api/replica/v1"
	"github.com/clewmesh/clew/internal/compile/gatewayapi"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/config/cluster"
	"github.com/clewmesh/clew/internal/control"
	"github.com/clewmesh/clew/internal/plan"
)

// maxSteps bounds what is remembered of a resource that keeps changing while a proxy is stuck.
const maxSteps = 8

// Ledger holds what one replica has made of each resource. Every replica keeps one, so that any can
// take over as the leader. It is safe for concurrent use.
type Ledger struct {
	mu      sync.Mutex
	entries map[config.Ref]entry
	// rollouts has, for each resource that its status does not call programmed, what it changed.
	rollouts map[config.Ref][]*replicav1.Step
	changed  map[config.Ref]bool
	news     chan struct{}
}

type entry struct {
	*cluster.Resource
	findings    []config.Finding
	standing    *gatewayapi.Standing
	deployFault *DeployFault
	// seen is when this generation was compiled.
	seen time.Time
}

// NewLedger returns an empty ledger.
func NewLedger() *Ledger {
	return &Ledger{
		entries: map[config.Ref]entry{}, rollouts: map[config.Ref][]*replicav1.Step{},
		changed: map[config.Ref]bool{}, news: make(chan struct{}, 1),
	}
}

// Record takes some updates, and the version of the plan that they led to.
func (l *Ledger) Record(updates []cluster.Update, published control.Published) {
	step := sync.OnceValue(func() *replicav1.Step { return stepOf(published) })
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, update := range updates {
		e, next := l.entries[update.Ref], update.Resource
		if next == nil {
			delete(l.entries, update.Ref)
			delete(l.rollouts, update.Ref)
			delete(l.changed, update.Ref)
			continue
		}
		steps := l.rollouts[update.Ref]
		if e.Resource == nil || e.UID != next.UID || e.Generation != next.Generation {
			if e.seen = time.Now(); !published.Change.Empty() {
				steps = withStep(steps, step())
			}
		}
		e.Resource = next
		if l.rollouts[update.Ref] = steps; !e.awaitsProxies() || isProgrammed(next.Conditions, next.Generation) {
			delete(l.rollouts, update.Ref)
		}
		l.put(e)
	}
	for ref, standing := range published.Standings {
		if e, ok := l.entries[ref]; ok {
			e.standing = standing
			l.put(e)
		}
	}
	for ref, findings := range published.Findings {
		if e, ok := l.entries[ref]; ok {
			e.findings = findings
			l.put(e)
		}
	}
}

// DeployFault is why a Gateway's objects could not be made.
type DeployFault struct {
	// BadParameters is set where its parametersRef is to blame.
	BadParameters bool
	Message       string
}

// SetDeployFault has a Gateway's status tell of a fault, or with nil, no longer.
func (l *Ledger) SetDeployFault(ref config.Ref, fault *DeployFault) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if e, ok := l.entries[ref]; ok && !reflect.DeepEqual(e.deployFault, fault) {
		e.deployFault = fault
		l.put(e)
	}
}

func (l *Ledger) put(e entry) {
	l.entries[e.Ref], l.changed[e.Ref] = e, true
	select {
	case l.news <- struct{}{}:
	default:
	}
}

// stepOf names no layers for the first version, which every proxy needs.
func stepOf(published control.Published) *replicav1.Step {
	step := &replicav1.Step{PlanVersion: int64(published.Version)}
	if published.Version > 1 {
		layers := map[plan.Layer]bool{}
		for _, put := range published.Change.Put {
			layers[put.Name.Layer] = true
		}
		for _, name := range published.Change.Remove {
			layers[name.Layer] = true
		}
		for layer := range layers {
			step.Layers = append(step.Layers, string(layer))
		}
	}
	return step
}

// withStep makes room by taking the oldest step for one that every proxy needs.
func withStep(steps []*replicav1.Step, step *replicav1.Step) []*replicav1.Step {
	if len(steps) == maxSteps {
		steps = append([]*replicav1.Step{{PlanVersion: steps[1].PlanVersion}}, steps[2:]...)
	}
	return append(slices.Clip(steps), step)
}

// Rollouts returns those of the resources that their status does not yet call programmed.
func (l *Ledger) Rollouts() (rollouts []*replicav1.Rollout) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for ref, steps := range l.rollouts {
		rollouts = append(rollouts, &replicav1.Rollout{
			Resource: &planv1.Origin{Kind: string(ref.Kind), Namespace: ref.Namespace, Name: ref.Name},
			Uid:      string(l.entries[ref].UID), Generation: l.entries[ref].Generation, Steps: steps,
		})
	}
	return rollouts
}

// take returns the entries that have changed since the last call, and those that are asked for.
func (l *Ledger) take(asked map[config.Ref]bool) (entries []entry, changed map[config.Ref]bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	changed, l.changed = l.changed, map[config.Ref]bool{}
	wanted := maps.Clone(changed)
	maps.Copy(wanted, asked)
	for ref := range wanted {
		if e, ok := l.entries[ref]; ok {
			entries = append(entries, e)
		}
	}
	return entries, changed
}

// touchAll has the next take return every entry.
func (l *Ledger) touchAll() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for ref := range l.entries {
		l.changed[ref] = true
	}
}
