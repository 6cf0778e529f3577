package status

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	replicav1 "github.com/clewmesh/clew/api/replica/v1"
	"github.com/clewmesh/clew/internal/compile"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/config/cluster"
	"github.com/clewmesh/clew/internal/kube"
)

// maxNamed is how many proxies a message names.
const maxNamed = 3

// Survey is what all the replicas say at one moment.
type Survey struct {
	Reports []*replicav1.ReportResponse
	// Silent lists the revisions that are running, but of which no replica answered.
	Silent []kube.Revision
	// Unheard names the replicas that are ready, but did not answer.
	Unheard []string
}

// progress is a survey, arranged for looking resources up.
type progress struct {
	silent     []kube.Revision
	replicas   []replicaProgress
	rejections map[config.Ref][]string
	awaiting   *awaiting
}

type replicaProgress struct {
	name     string
	revision kube.Revision
	rollouts map[config.Ref]*replicav1.Rollout
	// laggards are the proxies that are not known to have the replica's latest plan.
	laggards []laggard
}

// awaiting remembers whom resources wait for, by their steps. While one proxy is stuck, thousands may wait alike.
type awaiting struct {
	mu       sync.Mutex
	messages map[string]string
}

type laggard struct {
	*replicav1.Proxy
	acknowledged int64
}

// connected returns the workloads that some replica serves.
func (s Survey) connected() map[string]bool {
	connected := map[string]bool{}
	for _, report := range s.Reports {
		for _, proxy := range report.Proxies {
			connected[proxy.Workload] = connected[proxy.Workload] || proxy.Connection != nil
		}
	}
	return connected
}

func (s Survey) progress() progress {
	p, connected := progress{silent: s.Silent, rejections: map[config.Ref][]string{}, awaiting: &awaiting{messages: map[string]string{}}}, s.connected()
	for _, report := range s.Reports {
		replica := replicaProgress{name: report.Replica, revision: kube.Revision(report.Revision), rollouts: map[config.Ref]*replicav1.Rollout{}}
		for _, rollout := range report.Rollouts {
			ref, _ := compile.Source(rollout.Resource)
			replica.rollouts[ref] = rollout
		}
		for _, proxy := range report.Proxies {
			// One that has no plan yet and takes no traffic gets the latest before it does.
			switch c := proxy.Connection; {
			case proxy.Uncaptured: // no plan binds it
			case c == nil && proxy.Ready && !connected[proxy.Workload]:
				replica.laggards = append(replica.laggards, laggard{proxy, -1})
			case c != nil && c.Acknowledged < report.PlanVersion && (proxy.Ready || c.Acknowledged >= 0):
				replica.laggards = append(replica.laggards, laggard{proxy, c.Acknowledged})
			}
			for _, rejection := range proxy.Connection.GetRejections() {
				if ref, field := compile.Source(rejection.Origin); rejection.Origin != nil {
					p.rejections[ref] = append(p.rejections[ref], fmt.Sprintf("%s: %s: %s", field, proxy.Workload, rejection.Message))
				}
			}
		}
		p.replicas = append(p.replicas, replica)
	}
	return p
}

// programmed judges a resource that has been accepted. Once it is programmed it stays so until it is
// edited or rejected: a proxy that starts later takes no traffic before it has the plan.
func (p progress) programmed(resource *cluster.Resource) condition {
	if rejections := p.rejections[resource.Ref]; len(rejections) > 0 {
		return newCondition(Programmed, metav1.ConditionFalse, Rejected, some(rejections, separator))
	}
	done := allWell(Programmed, "every proxy that needs it has acknowledged it")
	if isProgrammed(resource.Conditions, resource.Generation) {
		return done
	}
	if awaited := p.awaited(resource); awaited != "" {
		return newCondition(Programmed, metav1.ConditionFalse, Pending, "waiting for "+awaited)
	}
	return done
}

// awaited names some of those that lack a resource, or returns "".
func (p progress) awaited(resource *cluster.Resource) string {
	key := []byte(resource.Revision)
	for _, replica := range p.replicas {
		key = append(key, '\n')
		if rollout := replica.rolloutOf(resource); rollout != nil {
			key = append(key, ':')
			for _, step := range rollout.Steps {
				key = append(strconv.AppendInt(key, step.PlanVersion, 10), '/')
				key = append(strconv.AppendInt(key, int64(len(step.Layers)), 10), ' ')
			}
		}
	}
	p.awaiting.mu.Lock()
	defer p.awaiting.mu.Unlock()
	message, known := p.awaiting.messages[string(key)]
	if !known {
		message = some(p.allAwaited(resource), ", ")
		p.awaiting.messages[string(key)] = message
	}
	return message
}

func (p progress) allAwaited(resource *cluster.Resource) (awaited []string) {
	reads := func(revision kube.Revision) bool {
		return resource.Revision == "" || resource.Revision.String() == revision.String()
	}
	for _, revision := range p.silent {
		if reads(revision) {
			awaited = append(awaited, "the control plane of the revision "+revision.String())
		}
	}
	for _, replica := range p.replicas {
		if reads(replica.revision) {
			awaited = append(awaited, replica.awaited(resource)...)
		}
	}
	return awaited
}

// rolloutOf returns nil if the replica has not heard of this generation.
func (r replicaProgress) rolloutOf(resource *cluster.Resource) *replicav1.Rollout {
	if rollout := r.rollouts[resource.Ref]; rollout.GetUid() == string(resource.UID) && rollout.GetGeneration() >= resource.Generation {
		return rollout
	}
	return nil
}

func (r replicaProgress) awaited(resource *cluster.Resource) (awaited []string) {
	rollout := r.rolloutOf(resource)
	if rollout == nil {
		return []string{"the control plane's replica " + r.name}
	}
	for _, proxy := range r.laggards {
		if !slices.ContainsFunc(rollout.Steps, proxy.lacks) {
			continue
		}
		if proxy.Connection == nil {
			awaited = append(awaited, proxy.Workload+" (not connected)")
		} else {
			awaited = append(awaited, proxy.Workload)
		}
	}
	return awaited
}

func (l laggard) lacks(step *replicav1.Step) bool {
	holds := func(layer string) bool { return slices.Contains(step.Layers, layer) }
	return l.acknowledged < step.PlanVersion && (len(step.Layers) == 0 || slices.ContainsFunc(l.Layers, holds))
}

// some names the first few items in order, so that the same state always gives the same message.
func some(items []string, between string) string {
	items = slices.Compact(slices.Sorted(slices.Values(items)))
	if len(items) > maxNamed {
		items = append(items[:maxNamed:maxNamed], fmt.Sprintf("and %d more", len(items)-maxNamed))
	}
	return strings.Join(items, between)
}
