package replica

import (
	"context"
	"encoding/json"
	"time"

	"istio.io/api/annotation"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/config/cluster"
	"github.com/clewmesh/clew/internal/kube"
	"github.com/clewmesh/clew/internal/plan"
)

const (
	// markInterval gathers changes, and remarkInterval is how long a write is given to show.
	markInterval, remarkInterval = 50 * time.Millisecond, 2 * time.Second
	// leaveTime is how long a pod that has lost its label keeps its plan. Its node lets go of it before that.
	leaveTime = 10 * time.Second
)

// marking is what is remembered of a pod between two looks.
type marking struct {
	leavingSince, written time.Time
	// held is set if this replica has heard of its capture from its node.
	held bool
}

// markCaptures notes on each pod whether its traffic is captured, until ctx ends. That is how all
// replicas, and so all callers, learn of it. The nodes have no right to write to pods.
func (r *replica) markCaptures(ctx context.Context) {
	for earlier := map[types.UID]marking{}; ; time.Sleep(markInterval) {
		_, arrived := r.pods.get("")
		captures, changed := r.plane.Discovery().Captures()
		current := map[types.UID]marking{}
		var due <-chan time.Time
		for id, pod := range r.pods.where(func(_ plan.WorkloadID, pod *cluster.Pod) bool { return pod.Ambient != config.NotAmbient }) {
			m, capture := earlier[pod.UID], captures[id]
			if m.held = m.held || capture.On; pod.Ambient != config.LeavingAmbient {
				m.leavingSince, m.held = time.Time{}, capture.On
			} else if m.leavingSince.IsZero() {
				m.leavingSince = time.Now()
			}
			marked, leaving := r.isOwn(pod.CapturedBy), pod.Ambient == config.LeavingAmbient
			mark := capture.On && !marked && !leaving && !r.peers.runs(pod.CapturedBy)
			unmark := marked && capture.Fault != "" || leaving && (m.held && !capture.On || time.Since(m.leavingSince) > leaveTime)
			if (mark || unmark) && time.Since(m.written) > remarkInterval {
				m.written = time.Now()
				r.markPod(ctx, id, pod.UID, mark)
			}
			if current[pod.UID] = m; (mark || unmark || leaving) && due == nil {
				due = time.After(remarkInterval / 4)
			}
		}
		select {
		case <-arrived:
		case <-changed:
		case <-due:
		case <-ctx.Done():
			return
		}
		earlier = current
	}
}

func (r *replica) markPod(ctx context.Context, id plan.WorkloadID, uid types.UID, captured bool) {
	var patch struct {
		Metadata struct {
			UID         types.UID          `json:"uid"`
			Annotations map[string]*string `json:"annotations"`
		} `json:"metadata"`
	}
	var revision, redirection *string
	if captured {
		revision, redirection = new(r.Installation.Revision.String()), new("enabled")
	}
	patch.Metadata.UID = uid
	patch.Metadata.Annotations = map[string]*string{kube.CapturedAnnotation: revision, annotation.AmbientRedirection.Name: redirection}
	body, err := json.Marshal(patch)
	if namespace, name := id.Split(); err == nil {
		_, err = r.Cluster.CoreV1().Pods(namespace).Patch(ctx, name, types.MergePatchType, body, metav1.PatchOptions{})
	}
	if err != nil && ctx.Err() == nil && !apierrors.IsNotFound(err) {
		r.Log.Warn("cannot note an ambient pod's capture; trying again", "pod", id, "error", err)
	}
}
