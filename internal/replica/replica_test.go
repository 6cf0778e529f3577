package replica

import (
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	grpcstatus "google.golang.org/grpc/status"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/config/cluster"
	"github.com/clewmesh/clew/internal/control"
	"github.com/clewmesh/clew/internal/identity"
	"github.com/clewmesh/clew/internal/kube"
	"github.com/clewmesh/clew/internal/plan"
	"github.com/clewmesh/clew/internal/provision"
	"github.com/clewmesh/clew/internal/status"
)

// review takes a token that spells out its claims: "audience user pod uid node", or fewer.
func review(action clienttesting.Action) (bool, runtime.Object, error) {
	review := action.(clienttesting.CreateAction).GetObject().(*authenticationv1.TokenReview)
	claims := strings.Fields(review.Spec.Token)
	if claims[0] == "outage" {
		return true, nil, errors.New("down")
	}
	if review.Status.Authenticated = len(claims) > 1; review.Status.Authenticated {
		review.Status.Audiences, review.Status.User.Username = claims[:1], strings.Replace(claims[1], "sa:", accountPrefix, 1)
	}
	if len(claims) >= 4 {
		review.Status.User.Extra = map[string]authenticationv1.ExtraValue{podNameExtra: claims[2:3], podUIDExtra: claims[3:4], nodeNameExtra: claims[4:]}
	}
	return true, review, nil
}

func newReplica(objects ...runtime.Object) *replica {
	client := fake.NewClientset(objects...)
	client.PrependReactor("create", "tokenreviews", review)
	cfg := Config{Cluster: &kube.Cluster{Interface: client}, Installation: kube.Installation{Namespace: "istio-system"}, Log: slog.New(slog.DiscardHandler)}
	r := &replica{Config: cfg, ledger: status.NewLedger(), orders: provision.NewOrders(), pods: newPods(), metrics: newMetrics(), reviewer: newReviewer(cfg.Cluster)}
	r.peers, r.events = newPeers(r), newAnnouncer(cfg)
	return r
}

func newPlane(t *testing.T, ca *identity.CA) *control.Plane {
	plane := must(control.New(control.Config{CA: ca, ServerName: "control"}))
	t.Cleanup(plane.Stop)
	return plane
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestAProxyActsOnlyForThePodOfItsToken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newReplica()
		r.pods.put("shop/web", &cluster.Pod{UID: "1", ServedBy: "default"})
		r.pods.put("shop/canary", &cluster.Pod{UID: "2", ServedBy: "canary"})
		time.AfterFunc(time.Second, func() { r.pods.put("shop/new", &cluster.Pod{UID: "3", ServedBy: "default"}) })
		for _, c := range []struct {
			token string
			id    plan.WorkloadID
			want  codes.Code
		}{
			{"istio-ca sa:shop:web new 3", "shop/new", codes.OK}, // which the informer has yet to tell of
			{"istio-ca sa:shop:web web 1", "shop/web", codes.OK},
			{"istio-ca sa:shop:web web 1", "shop/new", codes.PermissionDenied},
			{"istio-ca sa:other:web web 1", "shop/web", codes.PermissionDenied},
			{"istio-ca sa:shop:web web 0", "shop/web", codes.Unavailable}, // an earlier pod of that name
			{"istio-ca sa:shop:web canary 2", "shop/canary", codes.PermissionDenied},
			{"istio-ca sa:shop:web", "shop/", codes.PermissionDenied},
			{"istio-ca shop:web web 1", "shop/web", codes.Unauthenticated},
			{"vault sa:shop:web web 1", "shop/web", codes.Unauthenticated},
			{"guess", "shop/web", codes.Unauthenticated},
			{"", "shop/web", codes.Unauthenticated},
			{"outage", "shop/web", codes.Unavailable},
		} {
			ctx := metadata.NewIncomingContext(t.Context(), metadata.Pairs("authorization", "Bearer "+c.token))
			if err := r.authorize(ctx, c.id); grpcstatus.Code(err) != c.want {
				t.Errorf("%q for %s: got %v, want %v", c.token, c.id, err, c.want)
			}
		}
	})
}

func TestTheListingNeedsATokenAndRespectsNamespaces(t *testing.T) {
	r := newReplica()
	r.begin(t)
	for _, id := range []plan.WorkloadID{"shop/web", "bank/vault"} {
		r.pods.put(id, &cluster.Pod{ServedBy: "default"})
	}
	for _, c := range []struct {
		token, namespace string
		status, proxies  int
	}{
		{"clew-viewer sa:istio-system:clew-viewer", "", http.StatusOK, 2},
		{"clew-viewer sa:shop:default", "shop", http.StatusOK, 1},
		{"clew-viewer sa:shop:default", "", http.StatusForbidden, 0},
		{"clew-viewer sa:shop:clew-viewer", "bank", http.StatusForbidden, 0},
		{"istio-ca sa:shop:default", "shop", http.StatusUnauthorized, 0},
		{"", "", http.StatusUnauthorized, 0},
	} {
		request, reply := httptest.NewRequest(http.MethodGet, status.ListingPath+"?namespace="+c.namespace, nil), httptest.NewRecorder()
		request.Header.Set(kube.TokenHeader, c.token)
		if r.serveListing(reply, request); reply.Code != c.status || strings.Count(reply.Body.String(), `"role"`) != c.proxies {
			t.Errorf("%q for %q: %d %s", c.token, c.namespace, reply.Code, reply.Body)
		}
	}
}

func TestAProxyCanRejectOnlyWhatItWasGiven(t *testing.T) {
	own, others := &planv1.Origin{Kind: "Gateway", Name: "own"}, &planv1.Origin{Kind: "Gateway", Name: "others"}
	encoded := must(plan.Marshal(&planv1.Resource{Body: &planv1.Resource_Workload{Workload: &planv1.Workload{
		Listeners: []*planv1.Listener{{Servers: []*planv1.Server{{Origin: own}}}},
	}}}))
	const id plan.WorkloadID = "shop/edge"
	set := plan.Set{}.Apply(plan.Change{Put: []*plan.Entry{plan.NewEntry(plan.Name{Layer: id.Layer(), Key: plan.WorkloadKey}, encoded)}})
	if got := ownRejections(set, id, []*planv1.Rejection{{Origin: others}, {Origin: own}, {}}); len(got) != 2 || got[0].Origin != own {
		t.Error(got)
	}
}

func TestRootsAreMendedButNotRewritten(t *testing.T) {
	ca := must(identity.NewCA())
	commented := "# by Istio\n" + string(ca.RootsPEM())
	for stored, want := range map[string]string{"tampered": string(ca.RootsPEM()), commented: commented} {
		configMap := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "istio-ca-root-cert"}, Data: map[string]string{"root-cert.pem": stored, "other": "kept"}}
		r := newReplica(configMap)
		r.plane = newPlane(t, ca)
		if err := r.publishRootsIn(t.Context(), "shop", configMap); err != nil {
			t.Fatal(err)
		}
		if got := must(r.Cluster.CoreV1().ConfigMaps("shop").Get(t.Context(), configMap.Name, metav1.GetOptions{})).Data; got["root-cert.pem"] != want || got["other"] != "kept" {
			t.Errorf("%q became %q", stored, got)
		}
	}
}

func TestSidecarsAreNativeOnlyWhereEveryNodeHasThem(t *testing.T) {
	in := newInjector(newReplica().Config)
	want := func(native bool) {
		t.Helper()
		if in.current().NativeSidecars != native {
			t.Errorf("want native sidecars: %v", native)
		}
	}
	in.Cluster.Version.GitVersion = "v1.28.9"
	want(false)
	in.Cluster.Version.GitVersion = "v1.29.0-gke.1"
	want(true)
	in.setNode(types.NamespacedName{Name: "old"}, kube.HasNativeSidecars("v1.28.2+k3s1"))
	want(false)
	in.setNode(types.NamespacedName{Name: "old"}, kube.HasNativeSidecars("v1.30.0-eks-1"))
	want(true)
}
