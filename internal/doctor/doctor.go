// Package doctor finds what keeps Clew from being installed in a cluster or from working there, and the
// commands that mend it. It stores nothing: its only writes are reviews, a token request and dry runs.
package doctor

import (
	"context"
	"slices"
	"sync"

	"github.com/clewmesh/clew/internal/install"
	"github.com/clewmesh/clew/internal/kube"
)

// Options say what to examine, and how the user's commands reach it.
type Options struct {
	// Wanted is the installation to look for. With no revision, any will do.
	Wanted kube.Installation
	// Request is what would be installed if there is none. Its release is this program's.
	Request install.Request
	// Namespace, unless it is empty, is the only one whose pods are looked at.
	Namespace string
	// All lifts the limit on the findings of a check.
	All bool
	// ClusterFlags lead kubectl and clew to this cluster, and Context is the kubeconfig's name for it.
	ClusterFlags []string
	Context      string
}

// stage says whether a check is made before installing, after it, or both.
type stage uint8

const (
	before stage = 1 << iota
	after
)

// step is one check, and when it is made.
type step struct {
	name Name
	when stage
	// run leaves the check empty if it has no bearing on this cluster.
	run func(*exam, context.Context, *Check) error
	// admits says that new pods of the mesh cannot be expected to start while it fails.
	admits bool
}

// steps has causes before their effects, so that a report is best mended from the top.
func steps() []step {
	return []step{
		{name: Kubernetes, when: before | after, run: (*exam).checkKubernetes},
		{name: Version, when: after, run: (*exam).checkVersion},
		{name: Permissions, when: before, run: (*exam).checkUsersRights},
		{name: Installation, when: before, run: (*exam).checkPlan},
		{name: Installation, when: after, run: (*exam).checkObjects},
		{name: Permissions, when: after, run: (*exam).checkOwnRights},
		{name: GKE, when: before | after, run: (*exam).checkGKE, admits: true},
		{name: Calico, when: before | after, run: (*exam).checkCalico},
		{name: Cilium, when: before | after, run: (*exam).checkCilium},
		{name: Certificates, when: before | after, run: (*exam).checkCertificates},
		{name: ControlPlane, when: after, run: (*exam).checkControlPlane, admits: true},
		{name: Injector, when: after, run: (*exam).checkInjector, admits: true},
		{name: Validator, when: after, run: (*exam).checkValidator},
		{name: NodeAgent, when: after, run: (*exam).checkNodeAgent, admits: true},
		{name: NodeProxy, when: after, run: (*exam).checkNodeProxy},
		{name: PodSecurity, when: before | after, run: (*exam).checkPodSecurity, admits: true},
		{name: Gateways, when: after, run: (*exam).checkGateways},
		{name: Sidecars, when: after, run: (*exam).checkSidecars},
		{name: Ambient, when: before | after, run: (*exam).checkAmbient},
		{name: Proxies, when: after, run: (*exam).checkProxies},
	}
}

// Examine makes every check that fits the cluster, all at once. One that cannot be made is [Unknown].
// The error is for a request that is wrong in itself.
func Examine(ctx context.Context, cluster *kube.Cluster, options Options) (Report, error) {
	e, err := newExam(ctx, cluster, options)
	if err != nil {
		return Report{}, err
	}
	chosen := slices.DeleteFunc(steps(), func(s step) bool { return s.when&e.stage == 0 })
	checks := make([]Check, len(chosen))
	var running sync.WaitGroup
	for i, s := range chosen {
		running.Go(func() { checks[i] = e.take(ctx, s) })
	}
	running.Wait()

	report := Report{Result: OK, Installed: e.stage == after, Installation: e.installation}
	var obstacle Name
	for i, check := range checks {
		if check.Summary == "" && len(check.Findings) == 0 {
			continue
		}
		if obstacle != "" {
			check.holdRestarts(obstacle)
		} else if chosen[i].admits && check.Result == Failed {
			obstacle = check.Name
		}
		report.Checks, report.Result = append(report.Checks, check), worse(report.Result, check.Result)
	}
	return report, nil
}

func (e *exam) take(ctx context.Context, s step) Check {
	check := Check{Name: s.name}
	check.unable(s.run(e, ctx, &check))
	check.conclude(e.All)
	// Finding out how a workload is restarted takes a request, so it is left until it is sure to be shown.
	inParallel(len(check.Findings), func(i int) { e.prescribeRestarts(ctx, &check.Findings[i]) })
	return check
}

// parallelism bounds the requests that one check has under way.
const parallelism = 12

// inParallel calls work for each index below count, and waits for all.
func inParallel(count int, work func(int)) {
	var running sync.WaitGroup
	slots := make(chan struct{}, parallelism)
	for i := range count {
		slots <- struct{}{}
		running.Go(func() {
			work(i)
			<-slots
		})
	}
	running.Wait()
}
