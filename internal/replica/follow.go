package replica

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/clewmesh/clew/internal/compile"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/config/cluster"
	"github.com/clewmesh/clew/internal/control"
	"github.com/clewmesh/clew/internal/plan"
)

// follow keeps the plan in step with the cluster until ctx ends. It closes compiled once the plan is whole.
func (r *replica) follow(ctx context.Context, compiled chan<- struct{}) error {
	in := newInbox()
	var running sync.WaitGroup
	defer running.Wait()
	if !runInformers(ctx, &running, cluster.Informers(r.Cluster, r.Installation, in.put)...) {
		return nil
	}
	// With defaults in place of settings that cannot be read, the mesh might be more open than is meant.
	for unreadable := false; ; {
		updates := in.takeAll()
		if i := slices.IndexFunc(updates, func(u cluster.Update) bool { return u.Ref == config.MeshRef() }); i >= 0 {
			unreadable = updates[i].Err != nil && updates[i].Object == nil
		}
		if r.apply(updates); !unreadable {
			break
		}
		select {
		case <-in.arrived:
		case <-ctx.Done():
			return nil
		}
	}
	// A proxy that came to a replica without keys would refuse every end user.
	r.plane.AwaitKeys(ctx)
	r.applyKeys()
	close(compiled)
	for {
		endpoints, configuration, due := in.take()
		r.apply(endpoints)
		r.apply(configuration)
		select {
		case <-in.arrived:
		case <-due:
		case <-r.keysChanged:
			r.applyKeys()
		case <-ctx.Done():
			return nil
		}
	}
}

func (r *replica) noteKeys() {
	select {
	case r.keysChanged <- struct{}{}:
	default:
	}
}

// applyKeys publishes the keys that have been fetched, and records which could not be.
func (r *replica) applyKeys() {
	r.ledger.Record(nil, r.publish(time.Now(), func(*compile.Compiler) {}))
}

func (r *replica) publish(heard time.Time, edit func(*compile.Compiler)) control.Published {
	published, err := r.plane.UpdateSince(heard, edit)
	if err != nil {
		r.metrics.pushes.internalErrors.Inc()
		r.Log.Error("some of the plan cannot be encoded, and is left out", "error", err)
	}
	return published
}

// apply takes the slice over.
func (r *replica) apply(updates []cluster.Update) {
	updates = slices.DeleteFunc(updates, func(update cluster.Update) bool {
		if update.Err != nil {
			r.metrics.unreadable.Inc()
			r.Log.Error("an object cannot be read; what was known of it before still stands", "error", update.Err)
		}
		return update.Err != nil && update.Object == nil
	})
	if len(updates) == 0 {
		return
	}
	start := time.Now()
	pods := map[plan.WorkloadID]*cluster.Pod{}
	for _, update := range updates {
		if update.Ref.Kind == config.KindPod {
			pods[plan.NewWorkloadID(update.Ref.Namespace, update.Ref.Name)] = update.Pod
			r.choices.note(update)
		}
	}
	// A pod loses its rights before another of its name enters the plan, and gains them only after.
	for id, pod := range pods {
		if old, _ := r.pods.get(id); old != nil && (pod == nil || pod.UID != old.UID) {
			r.pods.put(id, nil)
			r.plane.Disconnect(id)
		}
	}
	earliest := slices.MinFunc(updates, func(a, b cluster.Update) int { return a.Heard.Compare(b.Heard) })
	published := r.publish(earliest.Heard, func(compiler *compile.Compiler) { r.edit(compiler, updates, pods) })
	for id, pod := range pods {
		r.pods.put(id, pod)
	}
	r.ledger.Record(updates, published)
	r.orders.Record(updates, published.Standings)
	r.metrics.compiled(time.Since(start), !published.Change.Empty())
	r.metrics.pushes.heard(updates, !published.Change.Empty())

	// The mesh's settings have no status to say this in.
	for _, finding := range published.Findings[config.MeshRef()] {
		r.Log.Warn("mesh settings", "field", string(finding.Field), "message", finding.Message)
	}
}

func (r *replica) edit(compiler *compile.Compiler, updates []cluster.Update, pods map[plan.WorkloadID]*cluster.Pod) {
	for _, update := range updates {
		if update.Object == nil {
			compiler.Delete(update.Ref)
		} else {
			compiler.Put(update.Object)
		}
		if update.Ref == config.MeshRef() {
			r.injector.setMesh(update.Object)
			if mesh, ok := update.Object.(*config.Mesh); ok {
				r.authority.setMesh(mesh.Spec)
			} else {
				r.authority.setMesh(nil)
			}
		}
	}
	// These compile at once, so they come when all else is in place.
	for id, pod := range pods {
		if r.serves(pod) {
			compiler.Want(id)
		} else {
			compiler.Unwant(id)
		}
	}
	for _, update := range updates {
		if update.Resource != nil {
			compiler.CheckReferences(update.Ref)
		}
	}
}
