//go:build linux

package plugin

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/types"
)

const (
	// network keeps messages whole. Each connection carries one each way, as JSON, and with the request
	// comes the pod's open network namespace.
	network    = "unixpacket"
	maxMessage = 16 << 10
	// patience is the most by which an agent that hangs can delay a pod.
	patience = 3 * time.Second
)

// Verb is the CNI command that a request stands for.
type Verb string

// The verbs.
const (
	Add   Verb = "ADD"
	Check Verb = "CHECK"
)

// Pod is what the runtime says of a sandbox. Older ones give no UID.
type Pod struct {
	Namespace string    `json:"namespace"`
	Name      string    `json:"name"`
	UID       types.UID `json:"uid,omitempty"`
}

// Request goes to the agent. During an upgrade, either side may be the older one.
type Request struct {
	Verb Verb `json:"verb"`
	Pod  Pod  `json:"pod"`
}

type reply struct {
	Error string `json:"error,omitempty"`
	// Hold is set where the pod must not start.
	Hold bool `json:"hold,omitempty"`
}

// HoldError is a [Handler]'s for a pod that must not start. The kubelet shows it, and tries again.
type HoldError struct{ Err error }

func (e HoldError) Error() string { return e.Err.Error() }

// ask hands a request and the network namespace at a path to the agent.
func ask(socket string, request Request, namespacePath string) (answer reply, err error) {
	if request.Pod.Name == "" {
		return answer, nil
	}
	namespace, err := os.Open(namespacePath)
	if err != nil {
		return answer, err
	}
	defer namespace.Close()
	conn, err := net.DialUnix(network, nil, &net.UnixAddr{Name: socket})
	if err != nil {
		return answer, err
	}
	defer conn.Close()
	text, err := json.Marshal(request)
	if err = errors.Join(err, conn.SetDeadline(time.Now().Add(patience))); err != nil {
		return answer, err
	}
	if _, _, err := conn.WriteMsgUnix(text, unix.UnixRights(int(namespace.Fd())), nil); err != nil {
		return answer, err
	}
	err = json.NewDecoder(bufio.NewReaderSize(conn, maxMessage)).Decode(&answer)
	return answer, err
}

// Handler acts on a pod, whose network namespace stays open until it returns.
type Handler func(ctx context.Context, request Request, namespace *os.File) error

// Listener is the agent's end. Only its own user, which is root, may connect.
type Listener struct {
	socket *net.UnixListener
	file   fs.FileInfo
}

// Listen opens the socket at a path, in place of one that a killed agent has left.
func Listen(path string) (Listener, error) {
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return Listener{}, err
	}
	socket, err := net.ListenUnix(network, &net.UnixAddr{Name: path})
	if err != nil {
		return Listener{}, err
	}
	file, err := os.Stat(path)
	if err = errors.Join(err, os.Chmod(path, 0o600)); err != nil {
		socket.Close()
		return Listener{}, err
	}
	return Listener{socket, file}, nil
}

// close removes the socket, unless the next agent has put its own there already.
func (l Listener) close() {
	now, err := os.Stat(l.socket.Addr().String())
	l.socket.SetUnlinkOnClose(err == nil && os.SameFile(now, l.file))
	l.socket.Close()
}

// Accept has serve called for each connection until ctx ends, and then removes the socket.
func (l Listener) Accept(ctx context.Context, serve func(*net.UnixConn)) error {
	var serving sync.WaitGroup
	defer serving.Wait()
	closeOnce := sync.OnceFunc(l.close)
	defer closeOnce()
	defer context.AfterFunc(ctx, closeOnce)()
	for {
		conn, err := l.socket.AcceptUnix()
		if ctx.Err() != nil && err != nil {
			return nil
		} else if err != nil {
			return err
		}
		serving.Go(func() {
			defer conn.Close()
			serve(conn)
		})
	}
}

// Serve answers the plugin until ctx ends.
func (l Listener) Serve(ctx context.Context, handle Handler) error {
	return l.Accept(ctx, func(conn *net.UnixConn) {
		_ = conn.SetDeadline(time.Now().Add(patience)) // it is open
		var answer reply
		if err := serveOne(ctx, conn, handle); err != nil {
			_, hold := errors.AsType[HoldError](err)
			answer = reply{err.Error(), hold}
		}
		_ = json.NewEncoder(conn).Encode(answer) // the plugin may have gone on without it
	})
}

func serveOne(ctx context.Context, conn *net.UnixConn, handle Handler) error {
	text, control := make([]byte, maxMessage), make([]byte, unix.CmsgSpace(4))
	length, controlLength, _, _, err := conn.ReadMsgUnix(text, control)
	if err != nil {
		return err
	}
	files := receivedFiles(control[:controlLength])
	for _, file := range files {
		defer file.Close()
	}
	if len(files) != 1 {
		return errors.New("a request must bring one network namespace")
	}
	var request Request
	if err := json.Unmarshal(text[:length], &request); err != nil {
		return fmt.Errorf("the request cannot be read: %w", err)
	}
	return handle(ctx, request, files[0])
}

func receivedFiles(control []byte) (files []*os.File) {
	messages, _ := unix.ParseSocketControlMessage(control) // what cannot be parsed brings none
	for _, message := range messages {
		descriptors, _ := unix.ParseUnixRights(&message)
		for _, descriptor := range descriptors {
			files = append(files, os.NewFile(uintptr(descriptor), "network namespace"))
		}
	}
	return files
}
