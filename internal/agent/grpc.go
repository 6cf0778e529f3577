package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc"

	"github.com/clewmesh/clew/internal/bootstrap"
	"github.com/clewmesh/clew/internal/identity"
	"github.com/clewmesh/clew/internal/plan"
)

const (
	// rereadInterval is how often gRPC looks at the certificates. A change of root goes on to its next
	// stage once the agents hold the new one, so an app must not be far behind its agent.
	rereadInterval  = "1s"
	rewriteInterval = time.Second
)

var errNotSupplied = errors.New("the app's gRPC has no certificate yet")

// Folders are where an app's gRPC finds what it needs. Whoever can enter them can act as the workload,
// and what is in them is open to all who can: an app seldom runs as its agent's user.
type Folders struct {
	Bootstrap, Certificates string
}

// Supply is what an agent gives a proxyless app: a bootstrap file, a socket that serves xDS, and certificates.
type Supply struct {
	folders Folders
	source  *identity.Source
	server  *grpc.Server
	stop    context.CancelFunc
	running sync.WaitGroup
	// supplied is closed once all the files are there.
	supplied chan struct{}
}

// Supply serves a workload's gRPC until it is closed. It tells report of what that rejects, as a
// [discovery.RejectedError], and of files that cannot be written.
func (a *Agent) Supply(w *Workload, folders Folders, report func(error)) (*Supply, error) {
	socket := filepath.Join(folders.Bootstrap, bootstrap.GRPCSocket)
	listener, err := listenForAll(socket)
	if err != nil {
		return nil, fmt.Errorf("opening the socket for the app's gRPC: %w", err)
	}
	if err := replaceFile(filepath.Join(folders.Bootstrap, bootstrap.GRPCFile), grpcBootstrap(w.id, socket, folders.Certificates)); err != nil {
		listener.Close()
		return nil, fmt.Errorf("writing gRPC's bootstrap file: %w", err)
	}
	s := &Supply{folders: folders, source: w.source, server: grpc.NewServer(), supplied: make(chan struct{})}
	a.discovery.Relay(s.server, w.id, report)
	ctx, stop := context.WithCancel(context.Background())
	s.stop = stop
	s.running.Go(func() { _ = s.server.Serve(listener) }) // ends with Stop
	s.running.Go(func() { s.followCertificates(ctx, report) })
	return s, nil
}

// Supplied is closed once the app can start.
func (s *Supply) Supplied() <-chan struct{} { return s.supplied }

// Ready returns why the app cannot start yet, or nil.
func (s *Supply) Ready() error {
	select {
	case <-s.supplied:
		return nil
	default:
		return errNotSupplied
	}
}

// Close leaves the files, and the app goes on by what it has.
func (s *Supply) Close() {
	s.stop()
	s.server.Stop()
	s.running.Wait()
}

func (s *Supply) followCertificates(ctx context.Context, report func(error)) {
	announce := sync.OnceFunc(func() { close(s.supplied) })
	for ctx.Err() == nil {
		var again <-chan time.Time
		files, renewed, err := s.source.PEM()
		if err == nil && files != nil {
			if err = s.write(files); err == nil {
				announce()
			}
		}
		if err != nil {
			report(fmt.Errorf("writing the certificates for the app's gRPC: %w", err))
			again = time.After(rewriteInterval)
		}
		select {
		case <-renewed:
		case <-again:
		case <-ctx.Done():
		}
	}
}

// write cannot replace the key and its certificate as one. gRPC keeps its last pair while they do not fit.
func (s *Supply) write(files *identity.PEM) error {
	return errors.Join(
		replaceFile(filepath.Join(s.folders.Certificates, bootstrap.RootsKey), files.Roots),
		replaceFile(filepath.Join(s.folders.Certificates, bootstrap.KeyFile), files.Key),
		replaceFile(filepath.Join(s.folders.Certificates, bootstrap.ChainFile), files.Chain))
}

func replaceFile(path string, content []byte) error {
	const readable = 0o644
	next := path + ".next"
	if err := os.WriteFile(next, content, readable); err != nil {
		return err
	}
	if err := os.Chmod(next, readable); err != nil { // whatever the umask
		return err
	}
	return os.Rename(next, path)
}

// listenForAll takes the place of a socket that an earlier run has left.
func listenForAll(path string) (net.Listener, error) {
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	listener, err := net.Listen("unix", path)
	if err != nil {
		return nil, err
	}
	if err := os.Chmod(path, 0o666); err != nil {
		listener.Close()
		return nil, err
	}
	return listener, nil
}

// grpcBootstrap returns the file that gRPC's proposal A27 describes.
func grpcBootstrap(id plan.WorkloadID, socket, certificates string) []byte {
	quote := func(text string) []byte {
		quoted, _ := json.Marshal(text) // strings always encode
		return quoted
	}
	file := func(name string) []byte { return quote(filepath.Join(certificates, name)) }
	target := "unix:" + filepath.ToSlash(socket)
	if path, absolute := strings.CutPrefix(target, "unix:/"); absolute {
		target = "unix:///" + path
	}
	return fmt.Appendf(nil, `{
  "xds_servers": [{"server_uri": %s, "channel_creds": [{"type": "insecure"}], "server_features": ["xds_v3"]}],
  "node": {"id": %s},
  "certificate_providers": {
    %s: {
      "plugin_name": "file_watcher",
      "config": {"certificate_file": %s, "private_key_file": %s, "ca_certificate_file": %s, "refresh_interval": %s}
    }
  },
  "server_listener_resource_name_template": %s
}
`, quote(target), quote(string(id)), quote(bootstrap.CertificateProvider),
		file(bootstrap.ChainFile), file(bootstrap.KeyFile), file(bootstrap.RootsKey), quote(rereadInterval), quote(bootstrap.ServerListenerPrefix+"%s"))
}
