package cluster

import (
	"sync"

	"github.com/clewmesh/clew/internal/bootstrap"
	"github.com/clewmesh/clew/internal/config"
)

// membership passes updates on, with each pod as its own labels and its namespace's have it stand to
// ambient mode. It is safe for concurrent use.
type membership struct {
	handle func(Update)

	mu sync.Mutex
	// labelled has the labels of the namespaces that ask for ambient mode.
	labelled map[string]map[string]string
	// candidates has the pods with no proxy of their own, by namespace, as they were read.
	candidates map[string]map[string]Update
}

func newMembership(handle func(Update)) *membership {
	return &membership{handle: handle, labelled: map[string]map[string]string{}, candidates: map[string]map[string]Update{}}
}

func (m *membership) put(update Update) {
	if kind := update.Ref.Kind; kind != config.KindPod && kind != config.KindNamespace {
		m.handle(update)
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	namespace, name := update.Ref.Namespace, update.Ref.Name
	switch {
	case update.Ref.Kind == config.KindNamespace:
		m.handle(update)
		m.relabel(name, update.Object)
	case update.Pod == nil || update.Pod.OwnProxy:
		if delete(m.candidates[namespace], name); len(m.candidates[namespace]) == 0 {
			delete(m.candidates, namespace)
		}
		m.handle(update)
	default:
		if m.candidates[namespace] == nil {
			m.candidates[namespace] = map[string]Update{}
		}
		m.candidates[namespace][name] = update
		m.handle(m.settle(update))
	}
}

// relabel tells of a namespace's pods again if its label has come or gone. object is nil for one that is gone.
func (m *membership) relabel(namespace string, object config.Object) {
	was := m.labelled[namespace] != nil
	if delete(m.labelled, namespace); object != nil && bootstrap.WantsAmbient(nil, object.Metadata().Labels) {
		m.labelled[namespace] = object.Metadata().Labels
	}
	if is := m.labelled[namespace] != nil; is != was {
		for _, update := range m.candidates[namespace] {
			m.handle(m.settle(update))
		}
	}
}

func (m *membership) settle(update Update) Update {
	w, _ := update.Object.(*config.Workload)
	pod := *update.Pod
	switch wanted, captured := bootstrap.WantsAmbient(w.Spec.Labels, m.labelled[w.Namespace]), pod.CapturedBy != ""; {
	case wanted && captured:
		pod.Ambient = config.InAmbient
	case wanted:
		pod.Ambient = config.JoiningAmbient
	case captured:
		pod.Ambient = config.LeavingAmbient
	default:
		return update
	}
	update.Object, update.Pod = config.WithAmbient(w, pod.Ambient), &pod
	return update
}

// asObserved returns an object as questions about the cluster are to see it: a pod that is not captured has no proxy.
func asObserved(object config.Object) config.Object {
	if w, ok := object.(*config.Workload); ok && w.Spec.Ambient == config.JoiningAmbient {
		return config.Edit(w, func(spec *config.WorkloadSpec) { spec.Proxy = config.NoProxy })
	}
	return object
}
