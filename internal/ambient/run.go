//go:build linux

package ambient

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"time"

	"github.com/clewmesh/clew/internal/bootstrap"
	"github.com/clewmesh/clew/internal/sidecar"
	"github.com/clewmesh/clew/internal/version"
)

// closingTime is the part of its grace period that a proxy keeps for closing what is still open.
const closingTime = time.Second

// Run is a node proxy's life in its pod. It serves until ctx ends, and then drains.
func Run(ctx context.Context, config sidecar.Config, env sidecar.Environment, log *slog.Logger) error {
	socket := env(bootstrap.NodeSocketVariable)
	if socket == "" {
		return fmt.Errorf("%s is not set; the installer sets it", bootstrap.NodeSocketVariable)
	}
	log.Info("starting", "role", config.Role, "version", version.Get().Version, "controlPlane", config.ControlPlane)
	n, err := Start(Config{
		ControlPlane: config.Agent(func(err error) { log.Warn("cannot get the plan or a certificate; trying again", "error", err) }),
		Socket:       socket, Linger: time.Duration(config.Drain), Patience: time.Duration(config.Grace) - closingTime, Limits: DefaultLimits(), Log: log,
	})
	if err != nil {
		return err
	}
	for _, port := range []int{bootstrap.StatusPort, bootstrap.HealthPort} {
		server, err := sidecar.ServeOwnPort(&net.TCPAddr{Port: port}, n.Handler(), log)
		if err != nil {
			n.agent.Close()
			return fmt.Errorf("opening one of the proxy's own ports: %w", err)
		}
		defer server.Close()
	}
	n.Serve(ctx)
	log.Info("stopped")
	return nil
}
