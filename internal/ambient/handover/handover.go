//go:build linux

// Package handover is how a node's agent and its proxy pass ambient pods to each other.
//
// The proxy connects, gives back the pods that it holds already, as it does to an agent that has
// restarted, and says [Complete]. The agent then tells it of every pod, says [Complete] too, and goes on
// telling of each change. During an upgrade either end may be the older one, and two proxies may be
// connected, with the same listeners.
package handover

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/clewmesh/clew/internal/capture"
	"github.com/clewmesh/clew/internal/plan"
)

const (
	// Network keeps messages whole, each with its descriptors.
	Network     = "unixpacket"
	maxMessage  = 16 << 10
	descriptors = 3
	// patience is how long one end can hold the other up by not reading.
	patience = 5 * time.Second
)

// State is what a message says of a pod. One that is not known is passed over.
type State string

// The states.
const (
	// Offered is for a pod that is to be served, and Captured for one whose traffic comes to its listeners.
	// Both come with sockets.
	Offered  State = "offered"
	Captured State = "captured"
	// Serving is the proxy's answer to either, once it has the pod's plan and certificate.
	Serving State = "serving"
	// Failed is for a pod that cannot be captured.
	Failed State = "failed"
	// Released is for one that gets no new connections, and Gone for one whose connections are over.
	Released State = "released"
	Gone     State = "gone"
	// Complete is of no pod. It follows the last of those that were known at the start.
	Complete State = "complete"
)

// Message is the state of one pod.
type Message struct {
	State State           `json:"state"`
	Pod   plan.WorkloadID `json:"pod,omitempty"`
	UID   string          `json:"uid,omitempty"`
	// Addresses come with Sockets, and Fault with Failed.
	Addresses []netip.Addr `json:"addresses,omitempty"`
	Fault     string       `json:"fault,omitempty"`
	// Sockets is the zero value for none. Whoever receives them must close them.
	Sockets `json:"-"`
}

// Sockets are a proxy's way into a pod.
type Sockets struct {
	Namespace *os.File
	Listeners *capture.Listeners
}

// Close closes both. Either may be nil.
func (s Sockets) Close() {
	if s.Listeners.Close(); s.Namespace != nil {
		s.Namespace.Close()
	}
}

// Conn is one end. One goroutine may receive while others send.
type Conn struct{ *net.UnixConn }

// Dial connects to the agent.
func Dial(socket string) (Conn, error) {
	conn, err := net.DialUnix(Network, nil, &net.UnixAddr{Name: socket})
	return Conn{conn}, err
}

// Send leaves the message's sockets open. A failure closes the connection, which Receive then reports.
func (c Conn) Send(m Message) {
	var rights []byte
	if m.Listeners != nil {
		rights = unix.UnixRights(int(m.Namespace.Fd()), m.Listeners.Outbound, m.Listeners.Inbound)
	}
	text, err := json.Marshal(m)
	if err = errors.Join(err, c.SetWriteDeadline(time.Now().Add(patience))); err == nil {
		_, _, err = c.WriteMsgUnix(text, rights, nil)
	}
	if err != nil {
		c.Close()
	}
}

// Receive returns the next message.
func (c Conn) Receive() (m Message, _ error) {
	text, control := make([]byte, maxMessage), make([]byte, unix.CmsgSpace(4*descriptors))
	length, controlLength, flags, _, err := c.ReadMsgUnix(text, control)
	if err != nil {
		return m, err
	}
	var received []int
	parts, _ := unix.ParseSocketControlMessage(control[:controlLength]) // what cannot be parsed brings none
	for _, part := range parts {
		rights, _ := unix.ParseUnixRights(&part)
		received = append(received, rights...)
	}
	switch {
	case length == 0:
		err = io.EOF
	case flags&unix.MSG_CTRUNC != 0 || len(received) != 0 && len(received) != descriptors:
		err = fmt.Errorf("a message has brought %d of its %d descriptors; this process may have too many open", len(received), descriptors)
	default:
		err = json.Unmarshal(text[:length], &m)
	}
	if err == nil && len(received) > 0 {
		m.Sockets = Sockets{os.NewFile(uintptr(received[0]), "network namespace"), &capture.Listeners{Outbound: received[1], Inbound: received[2]}}
		return m, nil
	}
	for _, fd := range received {
		unix.Close(fd)
	}
	return m, err
}
