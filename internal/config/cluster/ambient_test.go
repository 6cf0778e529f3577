package cluster

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/clewmesh/clew/internal/bootstrap"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/kube"
)

func TestCallersUseMutualTLSOnlyWhileAPodIsLabelledAndCaptured(t *testing.T) {
	told := map[string]*config.WorkloadSpec{}
	members := newMembership(func(update Update) {
		if w, ok := update.Object.(*config.Workload); ok {
			told[w.Name] = w.Spec
		}
	})
	label := func(value string) {
		members.put(cutNamespace(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "shop", Labels: map[string]string{bootstrap.DataplaneLabel: value}}}))
	}
	put := func(name, annotation string) {
		members.put(cutPod(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name, Annotations: map[string]string{annotation: "default"}}}))
	}
	put("injected", kube.RevisionAnnotation)
	for i, step := range []struct {
		change func()
		want   config.AmbientState
	}{
		{func() { put("web", "other") }, config.NotAmbient},
		{func() { label(bootstrap.AmbientDataplane) }, config.JoiningAmbient},
		{func() { put("web", kube.CapturedAnnotation) }, config.InAmbient},
		{func() { label("") }, config.LeavingAmbient},
		{func() { put("web", "other") }, config.NotAmbient},
	} {
		step.change()
		web := told["web"]
		if web.Ambient != step.want || web.TakesMutualTLS() != (step.want == config.InAmbient) || (web.Proxy == config.NoProxy) != (step.want == config.NotAmbient) {
			t.Errorf("after step %d: %+v", i, web)
		}
		if told["injected"].Ambient != config.NotAmbient {
			t.Errorf("after step %d, a pod with a sidecar is ambient", i)
		}
	}
}
