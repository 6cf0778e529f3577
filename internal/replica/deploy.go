package replica

import (
	"context"
	"errors"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/kube"
	"github.com/clewmesh/clew/internal/printable"
	"github.com/clewmesh/clew/internal/provision"
	"github.com/clewmesh/clew/internal/status"
)

// deployGateways keeps the objects of Gateways true until ctx ends.
func (r *replica) deployGateways(ctx context.Context) {
	deployer := &provision.Deployer{
		Cluster: r.Cluster, Installation: r.Installation, Orders: r.orders, Injector: r.injector.current, Primary: r.peers.primary,
		Report:   func(gateway config.Ref, err error) { r.ledger.SetDeployFault(gateway, deployFault(err)) },
		Announce: func(ctx context.Context, event kube.Event) { r.events.announce(ctx, event, "") },
		Log:      r.Log,
	}
	deployer.Run(ctx)
}

func deployFault(err error) *status.DeployFault {
	if err == nil {
		return nil
	}
	const longest = 1024 // the API server's refusal may quote a whole patch
	_, badParameters := errors.AsType[provision.ParametersError](err)
	return &status.DeployFault{BadParameters: badParameters, Message: printable.Cut(printable.Line(err.Error()), longest)}
}
