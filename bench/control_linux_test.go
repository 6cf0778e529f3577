package bench

import (
	"context"
	"fmt"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/clewmesh/clew/bench/largemesh"
	"github.com/clewmesh/clew/bench/measure"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/hostname"
	"github.com/clewmesh/clew/internal/meshtest/apitest"
	"github.com/clewmesh/clew/internal/meshtest/podtest"
	"github.com/clewmesh/clew/internal/plan"
)

// scale is the real clew control, between a real API server and a fleet.
type scale struct {
	*apiServer
	b       *testing.B
	replica *podtest.Process
	fleet   *fleet
	// figures has a row for each figure, and gets a column from each scale.
	figures *figures
}

type figures [][]string

func (f *figures) add(name, format string, values ...any) {
	for i, row := range *f {
		if row[0] == name {
			(*f)[i] = append(row, fmt.Sprintf(format, values...))
			return
		}
	}
	*f = append(*f, []string{name, fmt.Sprintf(format, values...)})
}

type size struct{ services, sidecars int }

func BenchmarkControl(b *testing.B) { measureControl(b, size{1000, 500}) }

func BenchmarkGrowth(b *testing.B) { measureControl(b, size{1000, 5000}, size{10_000, 500}) }

func measureControl(b *testing.B, sizes ...size) {
	api, table := &apiServer{Server: apitest.Start(b, program(b, "clew")), b: b}, new(figures)
	for _, size := range sizes {
		b.Run(fmt.Sprintf("%d services, %d sidecars", size.services, size.sidecars), func(b *testing.B) {
			s := &scale{apiServer: api, b: b, figures: table}
			table.add("SERVICES, SIDECARS", "%d, %d", size.services, size.sidecars)
			s.grow(size.services)
			s.serve(size.sidecars)
			s.start(size.sidecars)
			s.changeWeights()
			s.churn()
			used := s.replica.Memory()
			table.add("Peak RSS", "%s", measure.MiB(used.PeakResident))
			table.add("Private, at the end", "%s", measure.MiB(used.Private))
			s.failOver()
		})
	}
	measure.Table("The control plane", *table...)
}

func (s *scale) startReplica() {
	if s.replica = s.StartReplica(s.b); !apitest.AwaitReady(s.replica) {
		s.b.Fatal("the control plane has ended")
	}
}

// settle waits until the replica has nothing left to do, such as writing each resource's status.
func (s *scale) settle() {
	const second, idle = time.Second, 20 * time.Millisecond
	for before := time.Duration(0); s.replica.CPU()-before > idle; time.Sleep(second) {
		before = s.replica.CPU()
	}
}

func (s *scale) start(sidecars int) {
	began := time.Now()
	s.startReplica()
	s.figures.add("Start to ready", "%.1f s", time.Since(began).Seconds())
	s.figures.add("Peak RSS by then", "%s", measure.MiB(s.replica.Memory().PeakResident))
	cpu, written := s.replica.CPU(), s.replica.Written()
	s.fleet = s.startFleet(s.b, sidecars)
	s.figures.add("All connect: CPU", "%.1f s", (s.replica.CPU() - cpu).Seconds())
	s.figures.add("All connect: sent to each", "%.0f kB", float64(s.replica.Written()-written)/1000/float64(sidecars))
	s.settle()
}

func hostOf(s largemesh.Service) hostname.Name {
	return hostname.OfService(s.Name(), s.Namespace(), config.ClusterDomain)
}

// changeWeight gives a service's split one that it has not had.
func (s *scale) changeWeight(service largemesh.Service) *arrival {
	routes := s.Dynamic.Resource(schema.GroupVersionResource{Group: config.NetworkingGroup, Version: "v1", Resource: "virtualservices"})
	s.weights++
	patch := fmt.Appendf(nil, `[{"op": "replace", "path": "/spec/http/2/route/1/weight", "value": %d}]`, 10+s.weights)
	arrival := s.fleet.expect(plan.HostKey(hostOf(service)))
	_, err := routes.Namespace(service.Namespace()).Patch(s.b.Context(), service.Name(), types.JSONPatchType, patch, metav1.PatchOptions{})
	check(s.b, err)
	return arrival
}

// changeWeights counts all the CPU of the second after each change, in which its status is written.
func (s *scale) changeWeights() {
	var cpu, delays, bytes measure.Series
	for service := range largemesh.Service(*measure.Rounds) {
		used, written := s.replica.CPU(), s.replica.Written()
		delays = append(delays, s.fleet.delay(s.changeWeight(service)))
		time.Sleep(time.Second)
		cpu, bytes = append(cpu, (s.replica.CPU()-used).Seconds()), append(bytes, float64(s.replica.Written()-written)/1000)
	}
	s.figures.add("One weight change: CPU", "%s", cpu.Format(3, "s"))
	s.figures.add("One weight change: the last sidecar has it", "%s", delays.Format(2, "s"))
	s.figures.add("One weight change: sent", "%s", bytes.Format(0, "kB"))
}

// setReady does what a kubelet and the EndpointSlice controller would for a service's first pod.
func (s *scale) setReady(ctx context.Context, service largemesh.Service, ready bool) error {
	condition := fmt.Appendf(nil, `{"status": {"conditions": [{"type": "Ready", "status": %q}]}}`, map[bool]string{true: "True", false: "False"}[ready])
	_, err := s.CoreV1().Pods(service.Namespace()).Patch(ctx, service.Pod("v1"), types.MergePatchType, condition, metav1.PatchOptions{}, "status")
	if err == nil {
		endpoint := fmt.Appendf(nil, `[{"op": "replace", "path": "/endpoints/0/conditions/ready", "value": %v}]`, ready)
		_, err = s.DiscoveryV1().EndpointSlices(service.Namespace()).Patch(ctx, service.Name(), types.JSONPatchType, endpoint, metav1.PatchOptions{})
	}
	return err
}

// churn has a pod of each of the first 1,000 services go unready and, ten seconds later, ready again. It
// times a fifth of those changes, from before the Pod's status is written.
func (s *scale) churn() {
	const services, perSecond, timedEvery = 1000, 100, 5
	group, ctx := errgroup.WithContext(s.b.Context())
	var arrivals []*arrival
	began, used := time.Now(), s.replica.CPU()
	for i := range 2 * services {
		time.Sleep(time.Until(began.Add(time.Duration(i) * time.Second / perSecond)))
		service := largemesh.Service(i % services)
		if i%timedEvery == 0 {
			if i >= services {
				s.fleet.await(arrivals[int(service)/timedEvery].done) // or the two would cancel out
			}
			arrivals = append(arrivals, s.fleet.expect(plan.EndpointsKey(hostOf(service))))
		}
		group.Go(func() error { return s.setReady(ctx, service, i >= services) })
	}
	check(s.b, group.Wait())
	took := time.Since(began).Seconds()
	var delays measure.Series
	for _, a := range arrivals {
		delays = append(delays, s.fleet.delay(a))
	}
	s.figures.add("Pod changes a second", "%.0f, with %.2f cores", 2*services/took, (s.replica.CPU()-used).Seconds()/took)
	s.figures.add("Meanwhile, the last sidecar has one", "%s; %.2f s at p99", delays.Format(2, "s"), delays.Quantile(0.99))
}

// failOver has the fleet come to a replica that it has never seen, and that has one change for it.
func (s *scale) failOver() {
	s.replica.Kill()
	arrival := s.changeWeight(0)
	s.startReplica()
	written := s.replica.Written()
	s.fleet.await(arrival.done)
	s.figures.add("All move to another replica: sent to each", "%.0f kB", float64(s.replica.Written()-written)/1000/float64(s.fleet.size))
}
