//go:build linux

package ambient

import (
	"context"
	"time"

	"github.com/clewmesh/clew/internal/agent"
	"github.com/clewmesh/clew/internal/ambient/handover"
	"github.com/clewmesh/clew/internal/capture"
	"github.com/clewmesh/clew/internal/discovery"
	"github.com/clewmesh/clew/internal/proxy"
	"github.com/clewmesh/clew/internal/proxy/telemetry"
	"github.com/clewmesh/clew/internal/proxy/telemetry/accesslog"
	"github.com/clewmesh/clew/internal/proxy/telemetry/metrics"
)

// pod is one that the agent has told of. Its fields are guarded by the node's lock.
type pod struct {
	// Message is the agent's last word of it.
	handover.Message
	// The rest is unset for one that cannot be captured.
	network  *capture.PodNetwork
	workload *agent.Workload
	metrics  *metrics.Metrics
	serving  bool
	forget   context.CancelFunc
}

// take acts on what the agent says of a pod, and takes the message's sockets over. The caller holds n.mu.
func (n *Node) take(m handover.Message) {
	switch p := n.pods[m.Pod]; {
	case p != nil && p.Listeners.Same(m.Listeners):
		m.Close()
		p.State = m.State
		n.report(p)
	case m.Listeners != nil:
		n.drop(p, 0, 0)
		n.add(m)
	case m.State == handover.Failed:
		n.drop(p, 0, 0)
		n.pods[m.Pod] = &pod{Message: m}
		n.report(n.pods[m.Pod])
	case m.State == handover.Released:
		n.drop(p, n.Linger, n.Patience)
	case m.State == handover.Gone:
		n.drop(p, 0, 0)
	}
}

func (n *Node) add(m handover.Message) {
	log := n.Log.With("pod", m.Pod)
	network, err := capture.NewPodNetwork(m.Namespace, m.Addresses, m.Listeners)
	if err != nil {
		m.Close()
		log.Warn("cannot serve a pod", "error", err)
		n.take(handover.Message{State: handover.Failed, Pod: m.Pod, UID: m.UID, Fault: err.Error()})
		return
	}
	ctx, forget := context.WithCancel(context.Background())
	p := &pod{Message: m, network: network, metrics: metrics.New(), forget: forget}
	p.workload = n.agent.Add(m.Pod, proxy.Config{
		Network: network, Metrics: p.metrics, Limits: n.Limits,
		Observers: []telemetry.Observer{accesslog.New(n.files.Open, &p.metrics.Lost), telemetry.PolicyLog{Log: log}, telemetry.FailureLog{Log: log}},
		Report:    func(err error) { log.Warn("telemetry is being dropped", "error", err) },
	})
	n.pods[m.Pod] = p
	n.report(p)
	n.leaving.Go(func() {
		select {
		case <-p.workload.Serving():
		case <-ctx.Done():
			return
		}
		n.mu.Lock()
		defer n.mu.Unlock()
		if p.serving = true; n.pods[p.Pod] == p {
			log.Info("serving a pod")
			n.report(p)
		}
	})
}

// report tells the agent and the control plane how a pod stands. The caller holds n.mu.
func (n *Node) report(p *pod) {
	if p.serving && p.State == handover.Offered && n.link.UnixConn != nil {
		n.link.Send(handover.Message{State: handover.Serving, Pod: p.Pod, UID: p.UID})
	}
	n.agent.SetCapture(p.Pod, discovery.Capture{On: p.serving && p.State == handover.Captured, Fault: p.Fault})
}

// drop ends the service of a pod, which may be nil. The caller holds n.mu.
func (n *Node) drop(p *pod, linger, patience time.Duration) {
	if p != nil {
		delete(n.pods, p.Pod)
		n.agent.Remove(p.Pod)
		n.shutDown(p, linger, patience)
	}
}

// shutDown takes no new connection for a pod, and closes the others in the background. One that is idle may be
// about to bring a request, so it gets some time for that, whose response then tells the client to move on.
func (n *Node) shutDown(p *pod, linger, patience time.Duration) {
	if p.workload == nil {
		return
	}
	p.forget()
	p.network.StopListening()
	p.Listeners.Close()
	p.workload.Drain()
	n.leaving.Go(func() {
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		p.workload.AwaitUnused(ctx, linger)
		p.workload.Shutdown(ctx)
		p.Namespace.Close()
	})
}
