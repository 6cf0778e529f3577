//go:build linux

// Package ambient is the node proxy: one process that is, to each ambient pod of its node, what a sidecar
// would be. Each pod has its own identity, pools, policies and limits, and all share one connection to
// the control plane.
package ambient

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/clewmesh/clew/internal/agent"
	"github.com/clewmesh/clew/internal/ambient/handover"
	"github.com/clewmesh/clew/internal/plan"
	"github.com/clewmesh/clew/internal/proxy"
	"github.com/clewmesh/clew/internal/proxy/telemetry"
	"github.com/clewmesh/clew/internal/proxy/telemetry/accesslog"
)

// redialInterval is short, since a new agent waits for the pods that only this process can give back.
const redialInterval = 100 * time.Millisecond

// Config is what a node proxy is started with.
type Config struct {
	ControlPlane agent.Config
	// Socket is the node agent's.
	Socket string
	// Linger is how long idle connections are kept once another proxy, or none, gets the new ones.
	// Those that are busy are kept for Patience in all.
	Linger, Patience time.Duration
	Limits           proxy.Limits
	Log              *slog.Logger
}

// DefaultLimits are each pod's. docs/limits.md has them.
func DefaultLimits() proxy.Limits {
	return proxy.Limits{Connections: 20_000, Requests: 5_000, Buffered: 128 << 20}
}

// Node is a running node proxy. It is safe for concurrent use.
type Node struct {
	Config
	agent *agent.Agent
	files *accesslog.Files
	lost  telemetry.Losses
	// leaving counts the pods that are being shut down.
	leaving sync.WaitGroup

	mu   sync.Mutex
	pods map[plan.WorkloadID]*pod
	// link is the zero value while the agent is away.
	link handover.Conn
	// told is set once an agent has told of every pod, and wasReady once each of those has been served.
	told, wasReady bool
}

// Start returns a node proxy with no pods.
func Start(config Config) (*Node, error) {
	n := &Node{Config: config, pods: map[plan.WorkloadID]*pod{}}
	n.files = accesslog.NewFiles(&n.lost, config.Log)
	var err error
	n.agent, err = agent.Start(config.ControlPlane)
	return n, err
}

// Serve takes pods from the node agent until ctx ends. It then leaves new connections to its successor,
// and returns once its own have ended. While the agent is away, it serves the pods that it has.
func (n *Node) Serve(ctx context.Context) {
	for ctx.Err() == nil {
		if err := n.follow(ctx); ctx.Err() == nil {
			n.Log.Warn("cannot reach the node agent; trying again", "error", err)
		}
		select {
		case <-ctx.Done():
		case <-time.After(redialInterval):
		}
	}
	n.mu.Lock()
	n.Log.Info("stopping", "pods", len(n.pods), "within", n.Patience)
	for _, p := range n.pods {
		// The plan is still followed, since endpoints change while requests finish.
		n.shutDown(p, n.Linger, n.Patience)
	}
	clear(n.pods)
	n.mu.Unlock()
	n.leaving.Wait()
	n.agent.Close()
	n.files.Sync()
}

// follow serves one agent until that goes away.
func (n *Node) follow(ctx context.Context) error {
	link, err := handover.Dial(n.Socket)
	if err != nil {
		return err
	}
	defer link.Close()
	defer context.AfterFunc(ctx, func() { link.Close() })()
	unmentioned := n.giveBack(link)
	for {
		m, err := link.Receive()
		n.mu.Lock()
		switch delete(unmentioned, m.Pod); {
		case err != nil:
			n.link = handover.Conn{}
		case m.State != handover.Complete:
			n.take(m)
		default:
			for id := range unmentioned {
				n.take(handover.Message{State: handover.Gone, Pod: id})
			}
			n.told = true
		}
		if n.mu.Unlock(); err != nil {
			return err
		}
	}
}

// giveBack tells a new agent of the pods that are being served, and returns all that are known.
func (n *Node) giveBack(link handover.Conn) map[plan.WorkloadID]bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	known := map[plan.WorkloadID]bool{}
	for id, p := range n.pods {
		if known[id] = true; p.Listeners != nil {
			link.Send(p.Message)
		}
	}
	link.Send(handover.Message{State: handover.Complete})
	n.link = link
	return known
}

// Ready returns why this proxy cannot yet take another's place, or nil. Once it could, it stays ready.
func (n *Node) Ready() error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if !n.told {
		return errors.New("the node agent has not handed the node's pods over")
	}
	for id, p := range n.pods {
		if !n.wasReady && p.State == handover.Captured && !p.serving {
			return fmt.Errorf("%s: %w", id, proxy.ErrNoPlan)
		}
	}
	n.wasReady = true
	return nil
}
