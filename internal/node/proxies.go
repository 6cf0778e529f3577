//go:build linux

package node

import (
	"context"

	"k8s.io/apimachinery/pkg/types"

	"github.com/clewmesh/clew/internal/ambient/handover"
)

// attend serves one node proxy until it goes away, or ctx ends.
func (ms *members) attend(ctx context.Context, proxy handover.Conn) {
	defer context.AfterFunc(ctx, func() { proxy.Close() })()
	// Nothing is done with these before all have come, so that none is left with no proxy behind it.
	var given []handover.Message
	m, err := proxy.Receive()
	for ; err == nil && m.State != handover.Complete; m, err = proxy.Receive() {
		given = append(given, m)
	}
	ms.welcome(proxy, given)
	defer ms.part(proxy)
	for ; err == nil; m, err = proxy.Receive() {
		if m.Close(); m.State == handover.Serving {
			ms.noteServing(nameOf(m), types.UID(m.UID))
		}
	}
}

func nameOf(m handover.Message) (name types.NamespacedName) {
	name.Namespace, name.Name = m.Pod.Split()
	return name
}

// welcome takes the pods that a proxy has given back, and tells it of all.
func (ms *members) welcome(proxy handover.Conn, given []handover.Message) {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	for _, m := range given {
		// One that has a newer sandbox by now keeps that.
		if known := ms.all[nameOf(m)]; m.Namespace == nil || known != nil && known.Namespace != nil && !sameFile(known.Namespace, m.Namespace) {
			m.Close()
		} else if _, err := ms.enter(nameOf(m), types.UID(m.UID), m.Sockets); err != nil {
			ms.Log.Warn("cannot take a pod back from the node proxy", "pod", m.Pod, "error", err)
		}
	}
	ms.proxies[proxy] = false
	ms.Log.Info("a node proxy has connected", "pods", len(given))
	for name, m := range ms.all {
		ms.queue.Add(name)
		if message := m.message(); message.State != "" {
			proxy.Send(message)
		}
	}
	ms.completeHandover()
}

// part closes the listeners once no proxy is left, so that connections are refused and do not hang.
func (ms *members) part(proxy handover.Conn) {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	if delete(ms.proxies, proxy); len(ms.proxies) > 0 {
		return
	}
	for _, m := range ms.all {
		m.Listeners.Close()
		m.Listeners, m.served = nil, make(chan struct{})
	}
}

func (ms *members) noteServing(name types.NamespacedName, uid types.UID) {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	if m := ms.all[name]; m != nil && m.uid == uid && m.Listeners != nil && !isClosed(m.served) {
		close(m.served)
		ms.queue.Add(name)
	}
}

// message returns what proxies are to know of a member. Its state is "" if that is nothing yet.
func (m *member) message() handover.Message {
	message := handover.Message{Pod: m.id(), UID: string(m.uid)}
	switch {
	case m.released:
		message.State = handover.Released
	case m.Listeners != nil && m.captured:
		message.State, message.Sockets, message.Addresses = handover.Captured, m.Sockets, m.Addresses
	case m.fault != "":
		message.State, message.Fault = handover.Failed, m.fault
	case m.Listeners != nil:
		message.State, message.Sockets, message.Addresses = handover.Offered, m.Sockets, m.Addresses
	}
	return message
}

// tellProxies is called with ms.mu held, as is completeHandover.
func (ms *members) tellProxies(message handover.Message) {
	for proxy := range ms.proxies {
		if message.State != "" {
			proxy.Send(message)
		}
	}
}

// completeHandover tells each proxy, once it is so, that it has heard of every pod whose traffic needs it.
func (ms *members) completeHandover() {
	if ms.unseen == nil || len(ms.unseen) > 0 {
		return
	}
	for _, m := range ms.all {
		if m.captured && m.unwantedAt.IsZero() && m.message().State == "" {
			return
		}
	}
	for proxy, told := range ms.proxies {
		if ms.proxies[proxy] = true; !told {
			proxy.Send(handover.Message{State: handover.Complete})
		}
	}
}
