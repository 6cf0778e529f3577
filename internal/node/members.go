//go:build linux

package node

import (
	"cmp"
	"context"
	"errors"
	"net/netip"
	"os"
	"reflect"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"

	"github.com/clewmesh/clew/internal/ambient/handover"
	"github.com/clewmesh/clew/internal/capture"
	"github.com/clewmesh/clew/internal/plan"
)

// noticeTime is how long a pod stays captured after its label has gone, for callers to hear that it
// takes no more mutual TLS. Its open connections then get farewellTime.
const noticeTime, farewellTime = 2 * time.Second, 30 * time.Second

// member is a pod that is in ambient mode, or on its way in or out.
type member struct {
	name types.NamespacedName
	uid  types.UID
	// Its namespace is nil for one that cannot be captured. It has listeners only while a proxy is connected,
	// since connections to those would otherwise wait, and not be refused.
	handover.Sockets
	capture.Member
	// applied is what this agent has last made its rules for. It is nil unless those capture.
	applied *capture.Member
	// served is closed once a proxy could take its traffic.
	served chan struct{}
	// captured is set while its rules are in place, and released once those let new connections by.
	captured, released bool
	// untouched is set if its addresses were read before any of its containers could have added some.
	untouched bool
	fault     string
	// unwantedAt is when it was first seen without its label, or the zero time.
	unwantedAt time.Time
}

// members keeps the node's pods in and out of ambient mode. It is safe for concurrent use.
type members struct {
	*agent
	enrolment *enrolment
	queue     workqueue.TypedRateLimitingInterface[types.NamespacedName]

	// mu is held through each change to a pod. Those take milliseconds.
	mu  sync.Mutex
	all map[types.NamespacedName]*member
	// unseen has the pods that were there at the start and have not been settled yet. It is nil until they are known.
	unseen map[types.NamespacedName]bool
	// proxies says of each that is connected whether it has been told of all those.
	proxies map[handover.Conn]bool
	// probed is what the node's own rules were last made for.
	probed []netip.AddrPort
	// closing is set once no pod is to be a member any more.
	closing bool
}

func newMembers(a *agent) *members {
	ms := &members{
		agent: a, all: map[types.NamespacedName]*member{}, proxies: map[handover.Conn]bool{},
		queue: workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[types.NamespacedName](firstRetry, lastRetry)),
	}
	ms.enrolment = newEnrolment(a.Config, a.name, func(namespace string) {
		for _, name := range a.pods.names(namespace) {
			ms.queue.Add(name)
		}
	})
	return ms
}

// settleAll follows the queue until that is shut down.
func (ms *members) settleAll(ctx context.Context) {
	ms.mu.Lock()
	ms.unseen = map[types.NamespacedName]bool{}
	for _, name := range ms.pods.names("") {
		ms.unseen[name] = true
		ms.queue.Add(name)
	}
	ms.completeHandover()
	ms.mu.Unlock()
	for name, ended := ms.queue.Get(); !ended; name, ended = ms.queue.Get() {
		ms.mu.Lock()
		p, _ := ms.pods.get(name)
		err := ms.settle(ctx, name, p)
		if err == nil {
			ms.queue.Forget(name)
		} else {
			ms.queue.AddRateLimited(name)
		}
		// A pod that is only just starting or ending, or whose listeners a proxy has yet to give back, fails at first.
		if lasting := err != nil && ms.queue.NumRequeues(name) >= failuresBeforeReport; err == nil || lasting {
			if wanted, _ := ms.enrolment.wants(p); lasting && wanted {
				ms.fail(ctx, p, err)
			}
			delete(ms.unseen, name)
			ms.completeHandover()
		}
		ms.mu.Unlock()
		ms.queue.Done(name)
	}
}

// settle takes a pod one step towards what its labels ask for. p is the zero value for one that is gone.
func (ms *members) settle(ctx context.Context, name types.NamespacedName, p pod) error {
	if m := ms.all[name]; m != nil && (m.uid != p.UID || p.ended) {
		ms.forget(m) // its rules stay, in case something of it still runs
	}
	wanted, obstacle := ms.enrolment.wants(p)
	wanted = wanted && !ms.closing
	if wanted && obstacle != nil && !ms.all[name].isCaptured() {
		ms.fail(ctx, p, obstacle)
		return ms.passProbes()
	}
	// What an earlier agent has captured may have lost its label since.
	if (wanted || ms.unseen[name]) && p.address.IsValid() && !p.hostNetwork && !p.ownProxy && !p.ended {
		if err := ms.locate(p); err != nil && wanted {
			return err
		}
	}
	var err error
	switch m := ms.all[name]; {
	case m == nil:
	case wanted && obstacle == nil:
		err = ms.admit(ctx, m, p, byLabel)
	default:
		err = ms.dismiss(ctx, m, p)
	}
	return errors.Join(err, ms.passProbes())
}

// vouchedAddresses leaves out those that only the pod itself says it has. A rule for one of those could
// break the node's connections to its true owner.
func (m *member) vouchedAddresses(p pod) []netip.Addr {
	return slices.DeleteFunc(slices.Clone(m.Addresses), func(address netip.Addr) bool {
		return !m.untouched && address != p.address && !slices.Contains(p.addresses, address)
	})
}

// isCaptured reports false for nil.
func (m *member) isCaptured() bool { return m != nil && m.captured }

// locate finds the namespace of a running pod, unless that is known.
func (ms *members) locate(p pod) error {
	known := ms.all[p.name()]
	if known != nil && slices.Contains(known.Addresses, p.address) {
		return nil
	}
	namespace, err := namespaceOfPod(ms.Host.Proc, p.UID, func(namespace *os.File) bool {
		if ms.refuseHost(namespace) != nil {
			return false
		}
		addresses, _ := capture.Addresses(capture.NamespaceOf(namespace)) // then it has none
		return slices.Contains(addresses, p.address)
	})
	if err != nil && known.isCaptured() {
		return nil // its status still has the address of an earlier sandbox
	}
	if err == nil {
		_, err = ms.enter(p.name(), p.UID, handover.Sockets{Namespace: namespace})
	}
	return err
}

// enter returns the member that has a namespace, and takes the sockets over.
func (ms *members) enter(name types.NamespacedName, uid types.UID, sockets handover.Sockets) (*member, error) {
	known := ms.all[name]
	if known != nil && known.uid == uid && sameFile(known.Namespace, sockets.Namespace) {
		if known.Listeners == nil && !known.released {
			known.Listeners, sockets.Listeners = sockets.Listeners, nil
		}
		sockets.Close()
		return known, nil
	}
	m, path := &member{name: name, uid: uid, Sockets: sockets, served: make(chan struct{})}, capture.NamespaceOf(sockets.Namespace)
	var listing, asking error
	m.Addresses, listing = capture.Addresses(path)
	m.captured, asking = capture.IsMember(path)
	if err := cmp.Or(ms.refuseHost(m.Namespace), listing, asking); err != nil {
		sockets.Close()
		return nil, err
	}
	if known != nil {
		ms.forget(known)
	}
	ms.all[name] = m
	return m, nil
}

func sameFile(a, b *os.File) bool {
	x, err := a.Stat() // which fails for nil
	y, other := b.Stat()
	return err == nil && other == nil && os.SameFile(x, y)
}

// admit offers a pod to the proxies, and captures it once one serves it. One that has yet to start is
// captured at once, since it must send nothing before.
func (ms *members) admit(ctx context.Context, m *member, p pod, by trigger) (err error) {
	starting := by == byPlugin
	if m.Namespace == nil {
		return nil // it has no sandbox yet
	}
	m.untouched = m.untouched || starting
	m.unwantedAt, m.ProbePorts, m.VirtualInterfaces = time.Time{}, p.probePorts, p.virtualInterfaces
	if m.released {
		m.captured, m.released, m.applied = false, false, nil
	}
	if m.Listeners == nil && len(ms.proxies) > 0 {
		if m.Listeners, err = capture.Listen(m.Namespace); err != nil && !starting {
			return err
		}
		m.served = make(chan struct{})
	}
	if (m.captured || starting || isClosed(m.served)) && !reflect.DeepEqual(m.applied, &m.Member) {
		// The kubelet's way in comes first, so that no probe fails.
		if err := errors.Join(ms.passProbes(), capture.Join(capture.NamespaceOf(m.Namespace), m.Member)); err != nil {
			return err
		}
		if m.applied = new(m.Member); !m.captured {
			m.captured = true
			ms.metrics.count(by, nil)
			ms.tellUser(ctx, p, corev1.EventTypeNormal, reasonJoined, "The pod's traffic goes through the node's proxy")
		}
	}
	m.fault = ""
	ms.tellProxies(m.message())
	return nil
}

func isClosed(done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	default:
		return false
	}
}

// dismiss takes the next step that is due for a pod that is to be a member no more.
func (ms *members) dismiss(ctx context.Context, m *member, p pod) error {
	if m.unwantedAt.IsZero() {
		m.unwantedAt = time.Now()
	}
	waited := time.Since(m.unwantedAt)
	switch {
	case !m.captured:
		ms.forget(m)
	case ms.closing || waited >= noticeTime+farewellTime || len(ms.proxies) == 0 && m.released:
		if err := capture.Leave(capture.NamespaceOf(m.Namespace)); err != nil {
			return err
		}
		ms.forget(m)
	case waited < noticeTime:
		ms.queue.AddAfter(m.name, noticeTime-waited)
	case !m.released:
		if err := capture.Release(capture.NamespaceOf(m.Namespace), m.Member); err != nil {
			return err
		}
		m.Listeners.Close()
		m.Listeners, m.released = nil, true
		ms.tellProxies(m.message())
		ms.tellUser(ctx, p, corev1.EventTypeNormal, reasonLeft, "The pod's new connections pass the node's proxy by")
		fallthrough
	default:
		ms.queue.AddAfter(m.name, noticeTime+farewellTime-waited)
	}
	return nil
}

// fail tells the user and the proxies why a pod is not served, once for each cause.
func (ms *members) fail(ctx context.Context, p pod, cause error) {
	m := ms.all[p.name()]
	if m == nil {
		m = &member{name: p.name(), uid: p.UID}
		ms.all[m.name] = m
	}
	if m.fault == cause.Error() {
		return
	}
	m.fault = cause.Error()
	ms.metrics.count(byLabel, cause)
	ms.tellProxies(m.message())
	outcome := "The pod is outside the mesh, since its traffic cannot be captured: "
	if m.captured {
		outcome = "The pod's traffic is captured, but may be refused: "
	}
	ms.tellUser(ctx, p, corev1.EventTypeWarning, reasonCaptureFailed, outcome+m.fault)
}

func (ms *members) forget(m *member) {
	delete(ms.all, m.name)
	m.Close()
	ms.tellProxies(handover.Message{State: handover.Gone, Pod: m.id()})
}

func (m *member) id() plan.WorkloadID { return plan.NewWorkloadID(m.name.Namespace, m.name.Name) }

func (ms *members) tellUser(ctx context.Context, p pod, severity, reason, message string) {
	ms.Log.Info(message, "pod", p.name().String())
	ms.announcing.Go(func() { ms.announce(ctx, p.Pod, severity, reason, message) })
}
