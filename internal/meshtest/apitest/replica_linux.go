package apitest

import (
	"fmt"
	"net/http"
	"os/exec"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/clewmesh/clew/internal/bootstrap"
	"github.com/clewmesh/clew/internal/kube"
	"github.com/clewmesh/clew/internal/meshtest/podtest"
)

// Installation is the one that replicas are of.
func Installation() kube.Installation { return kube.Installation{Namespace: "istio-system"} }

// StartReplica runs clew control until t ends. Only one can run at a time.
func (s *Server) StartReplica(t testing.TB, flags ...string) *podtest.Process {
	cmd := exec.Command(s.clew, append([]string{"control", "--kubeconfig", kubeconfigFile}, flags...)...)
	cmd.Env = []string{bootstrap.PodNamespaceVariable + "=" + Installation().Namespace, bootstrap.PodNameVariable + "=replica"}
	return podtest.Start(t, nil, "clew control", cmd)
}

// AwaitReady reports whether a replica has become so, or else has ended.
func AwaitReady(replica *podtest.Process) bool {
	for {
		if response, err := http.Get(fmt.Sprintf("http://127.0.0.1:%d%s", kube.MonitoringPort, kube.ReadyPath)); err == nil {
			if response.Body.Close(); response.StatusCode == http.StatusOK {
				return true
			}
		}
		select {
		case <-replica.Ended:
			return false
		case <-time.After(20 * time.Millisecond):
		}
	}
}

// Roots returns, in PEM, those that a replica has published.
func (s *Server) Roots() (roots string) {
	s.await("the mesh's root", func() error {
		published, err := s.CoreV1().ConfigMaps(Installation().Namespace).Get(s.t.Context(), bootstrap.RootsConfigMap, metav1.GetOptions{})
		if err == nil {
			roots = published.Data[bootstrap.RootsKey]
		}
		return err
	})
	return roots
}
