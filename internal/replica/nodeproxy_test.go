package replica

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	grpcstatus "google.golang.org/grpc/status"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/config/cluster"
	"github.com/clewmesh/clew/internal/identity"
	"github.com/clewmesh/clew/internal/kube"
	"github.com/clewmesh/clew/internal/plan"
)

func TestANodeProxyActsOnlyForTheAmbientPodsOfItsNode(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newReplica()
		r.pods.put("shop/near", &cluster.Pod{UID: "1", Node: "here", Ambient: config.JoiningAmbient})
		r.pods.put("shop/far", &cluster.Pod{UID: "2", Node: "there", Ambient: config.InAmbient})
		r.pods.put("shop/unscheduled", &cluster.Pod{UID: "3", Ambient: config.JoiningAmbient})
		r.pods.put("shop/injected", &cluster.Pod{UID: "4", Node: "here", ServedBy: "default"})
		const proxy = "istio-ca sa:istio-system:clew-ambient proxy 9"
		for _, c := range []struct {
			token string
			id    plan.WorkloadID
			want  codes.Code
		}{
			{proxy + " here", "shop/near", codes.OK},
			{proxy + " here", "shop/far", codes.PermissionDenied},
			{proxy + " here", "shop/injected", codes.PermissionDenied},
			{proxy + " here", "shop/missing", codes.PermissionDenied},
			{proxy + " there", "shop/far", codes.OK},
			{proxy, "shop/unscheduled", codes.PermissionDenied},
			{"istio-ca sa:shop:clew-ambient proxy 9 here", "shop/near", codes.PermissionDenied},
			{"istio-ca sa:shop:near near 1 here", "shop/near", codes.PermissionDenied}, // its key is for the node alone
		} {
			ctx := metadata.NewIncomingContext(t.Context(), metadata.Pairs("authorization", "Bearer "+c.token))
			if err := r.authorize(ctx, c.id); grpcstatus.Code(err) != c.want {
				t.Errorf("%q for %s: got %v, want %v", c.token, c.id, err, c.want)
			}
		}
	})
}

func TestAPodThatHasLeftLosesItsMarkThoughNoNodeSaysSo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newReplica(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{
			Namespace: "shop", Name: "web", UID: "1", Annotations: map[string]string{kube.CapturedAnnotation: "default", "other": "kept"},
		}})
		r.plane = newPlane(t, must(identity.NewCA()))
		r.pods.put("shop/web", &cluster.Pod{UID: "1", CapturedBy: "default", Ambient: config.LeavingAmbient})
		ctx, cancel := context.WithCancel(t.Context())
		defer time.Sleep(time.Second)
		defer cancel()
		go r.markCaptures(ctx)
		for _, want := range []int{2, 1} {
			time.Sleep(leaveTime * 2 / 3)
			if got := must(r.Cluster.CoreV1().Pods("shop").Get(ctx, "web", metav1.GetOptions{})).Annotations; len(got) != want || got["other"] != "kept" {
				t.Errorf("the annotations are %v", got)
			}
		}
	})
}
