// Package formats holds samples of what users store and of what proxies are sent, as each format version wrote
// them. Every later release must read them. A sample is never edited: a new version gets a folder of its own.
package formats

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"net/netip"
	"os"
	"strings"
	"testing"
	"time"

	xds "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"github.com/spiffe/go-spiffe/v2/spiffeid"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"
	"google.golang.org/protobuf/reflect/protoreflect"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/clewmesh/clew/internal/decide"
	"github.com/clewmesh/clew/internal/identity"
	"github.com/clewmesh/clew/internal/inspect/suite"
	"github.com/clewmesh/clew/internal/install/manifest"
	"github.com/clewmesh/clew/internal/install/operator"
	"github.com/clewmesh/clew/internal/message"
	"github.com/clewmesh/clew/internal/plan"
	"github.com/clewmesh/clew/internal/version"
)

func check(t *testing.T, err error) {
	if t.Helper(); err != nil {
		t.Fatal(err)
	}
}

func sample(t *testing.T, name string) []byte {
	text, err := os.ReadFile("testdata/" + name)
	check(t, err)
	return text
}

// The sample's key was made for this test, and guards nothing.
func TestAStoredCAStillSigns(t *testing.T) {
	var secret corev1.Secret
	check(t, yaml.UnmarshalStrict(sample(t, "1/ca-secret.yaml"), &secret))
	ca, err := identity.Load(secret.Data)
	check(t, err)
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	check(t, err)
	leaf, err := ca.Issue(spiffeid.RequireFromString("spiffe://cluster.local/ns/shop/sa/web"), key.Public(), time.Hour)
	check(t, err)
	roots, err := identity.ParsePEM(secret.Data["root-cert.pem"])
	check(t, err)
	check(t, leaf.CheckSignatureFrom(roots[0]))
}

func TestATestFileIsStillRead(t *testing.T) {
	text := sample(t, "1/shop.sample")
	tests, err := suite.Parse("shop.clewtest", text, "default")
	if want := strings.Count(string(text), "\n- name: "); err != nil || len(tests) != want {
		t.Errorf("it has %d tests, not %d (%v)", len(tests), want, err)
	}
}

func TestStoredSettingsStillGiveTheirInstallation(t *testing.T) {
	choices, err := operator.Restore("install.yaml", string(sample(t, "1/install.yaml")))
	check(t, err)
	m, err := manifest.Build(choices, version.Info{Version: "any"}, "")
	check(t, err)
	if m.Image != "registry.example/mesh/clew:1.0" || m.Installation.Revision != "canary" || m.Ambient == nil || len(m.Warnings) > 0 {
		t.Errorf("got the image %s, the revision %s, ambient mode %v and the warnings %v", m.Image, m.Installation.Revision, m.Ambient, m.Warnings)
	}
}

// The sample is the first response of a stream for the workloads of examples/shop.
func TestAPlanOnTheWireStillMeansWhatItDid(t *testing.T) {
	response := new(xds.DeltaDiscoveryResponse)
	check(t, proto.Unmarshal(sample(t, "1/plan.binpb"), response))
	var change plan.Change
	for _, sent := range response.Resources {
		name, _ := plan.ParseName(sent.Name)
		entry := plan.NewEntry(name, sent.Resource.Value)
		resource, err := entry.Decode()
		check(t, err)
		check(t, protorange.Range(resource.ProtoReflect(), func(at protopath.Values) error {
			if part, ok := at.Index(-1).Value.Interface().(protoreflect.Message); ok && len(part.GetUnknown()) > 0 {
				t.Errorf("%s: %s has a field that is no longer known", name, at.Path)
			}
			return nil
		}))
		change.Put = append(change.Put, entry)
	}
	set := plan.Set{}.Apply(change)

	web := decide.New(set, "shop/web")
	dialled := netip.MustParseAddrPort("192.0.2.1:9080")
	leaving := decide.Hop{Side: decide.Leaving, Routing: web.Outbound(dialled, nil).Handle(decide.Opening{Speech: decide.HTTP}, nil).Routing}
	d := web.Request(&leaving, &message.Request{Method: "GET", Authority: "reviews", Target: "/", Header: message.Header{{Name: "x-beta", Value: "yes"}}}, nil)
	if d.Outcome != decide.Forward || len(d.Targets) != 1 || d.Targets[0].Cluster.Endpoints[0].Workload != "shop/reviews-v2" {
		t.Errorf("a beta tester's request is decided as %+v", d)
	}
	for caller, want := range map[plan.WorkloadID]bool{"shop/web": true, "shop/reviews-v1": false} {
		from := decide.Connection{Peer: decide.NewPeer(set.Workload(caller).Identity)}
		if got := decide.New(set, "shop/payments").Authorize(&from, &message.Request{Method: "GET", Target: "/"}, nil); got.Allowed != want {
			t.Errorf("from %s, payments judges %+v", caller, got)
		}
	}
}
