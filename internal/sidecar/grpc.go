package sidecar

import (
	"github.com/clewmesh/clew/internal/agent"
	"github.com/clewmesh/clew/internal/bootstrap"
)

// supplyGRPC is all the work of a proxyless pod's agent, whose proxy stays idle.
func (p *pod) supplyGRPC(a *agent.Agent, w *agent.Workload) (err error) {
	folders := agent.Folders{Bootstrap: bootstrap.GRPCFolder, Certificates: bootstrap.CertificatesFolder}
	p.supply, err = a.Supply(w, folders, func(err error) { p.log.Warn("the app's gRPC is not up to date", "error", err) })
	return err
}
