package bench

import (
	"bytes"
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"errors"
	"flag"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/clewmesh/clew/bench/largemesh"
	"github.com/clewmesh/clew/internal/kube"
	"github.com/clewmesh/clew/internal/meshtest"
	"github.com/clewmesh/clew/internal/meshtest/netnstest"
	"github.com/clewmesh/clew/internal/meshtest/podtest"
)

var kubernetes = flag.String("kubernetes", "", "the `folder` that has etcd and kube-apiserver")

const (
	kubeconfigFile = "/run/kubernetes/kubeconfig"
	kubeconfig     = `{apiVersion: v1, kind: Config, current-context: bench, contexts: [{name: bench, context: {cluster: bench, user: bench}}],
clusters: [{name: bench, cluster: {server: "https://127.0.0.1:6443", insecure-skip-tls-verify: true}}], users: [{name: bench, user: {token: secret}}]}`
	// otherRevision has the pods for which no sidecar is simulated. Status would otherwise wait for theirs for ever.
	otherRevision = "other"
	// writers is how many requests to the API server are under way at once.
	writers = 16
)

// apiServer is a real one with its etcd, and nothing else of a cluster.
type apiServer struct {
	*kube.Cluster
	b *testing.B
	// services counts those of the large mesh that it has, and weights the changes to their routes.
	services, weights int
	// served counts the pods that are the measured revision's.
	served int
}

// startAPIServer returns one that has what clew install would give the control plane to read.
func startAPIServer(b *testing.B, clew string) *apiServer {
	const folder = "/run/kubernetes/"
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	podtest.WriteFile(b, folder+"key", encodePEM("EC PRIVATE KEY", must(x509.MarshalECPrivateKey(key))))
	podtest.WriteFile(b, folder+"tokens", "secret,bench,bench,system:masters\n")
	podtest.WriteFile(b, kubeconfigFile, kubeconfig)
	podtest.Start(b, nil, "etcd", exec.Command(filepath.Join(*kubernetes, "etcd"), "--data-dir", folder+"etcd", "--unsafe-no-fsync", "--log-level", "error"))
	podtest.Start(b, nil, "kube-apiserver", exec.Command(filepath.Join(*kubernetes, "kube-apiserver"),
		"--etcd-servers", "http://127.0.0.1:2379", "--cert-dir", folder, "--advertise-address", netnstest.Node4.String(),
		"--service-cluster-ip-range", "10.96.0.0/16", "--token-auth-file", folder+"tokens", "--authorization-mode", "RBAC",
		"--service-account-issuer", "https://kubernetes.default.svc", "--service-account-key-file", folder+"key", "--service-account-signing-key-file", folder+"key"))
	a, config := &apiServer{b: b}, must(clientcmd.BuildConfigFromFlags("", kubeconfigFile))
	a.await("the API server", func() (err error) {
		if a.Cluster, err = kube.Connect(b.Context(), config); err == nil {
			_, err = a.Discovery().RESTClient().Get().AbsPath("/readyz").DoRaw(b.Context())
		}
		return err
	})
	for _, object := range decode(must(exec.Command(clew, "install", "--dry-run", "--set", "profile=minimal").Output())) {
		// No pod could answer a webhook.
		if slices.Contains([]string{"Namespace", "CustomResourceDefinition", "ConfigMap"}, object.GetKind()) {
			check(b, a.create(b.Context(), object))
		}
	}
	return a
}

func (a *apiServer) await(what string, try func() error) {
	var err error
	if !meshtest.Eventually(func() bool { err = try(); return err == nil }) {
		a.b.Fatalf("waiting for %s: %v", what, err)
	}
}

func decode(manifests []byte) (objects []*unstructured.Unstructured) {
	for decoder := yaml.NewYAMLToJSONDecoder(bytes.NewReader(manifests)); ; {
		object := new(unstructured.Unstructured)
		err := decoder.Decode(object)
		if errors.Is(err, io.EOF) {
			return objects
		}
		objects = append(objects, must(object, err))
	}
}

func (a *apiServer) resourceOf(object *unstructured.Unstructured) dynamic.ResourceInterface {
	resource, _ := meta.UnsafeGuessKindToResource(object.GroupVersionKind())
	return a.Dynamic.Resource(resource).Namespace(object.GetNamespace())
}

// create does the parts of injection and of the kubelet too.
func (a *apiServer) create(ctx context.Context, object *unstructured.Unstructured) error {
	isPod := object.GetKind() == "Pod"
	if isPod {
		object.SetAnnotations(map[string]string{kube.RevisionAnnotation: otherRevision})
	}
	created, err := a.resourceOf(object).Create(ctx, object, metav1.CreateOptions{})
	if err == nil && isPod {
		created.Object["status"] = object.Object["status"]
		_, err = a.resourceOf(object).UpdateStatus(ctx, created, metav1.UpdateOptions{})
	}
	return err
}

// grow brings the large mesh up to so many services.
func (a *apiServer) grow(services int) {
	group, ctx := errgroup.WithContext(a.b.Context())
	group.SetLimit(writers)
	for ; a.services < services; a.services += largemesh.PerNamespace {
		from := a.services
		group.Go(func() error {
			for _, object := range decode(must(largemesh.Generate(from, from+largemesh.PerNamespace, true))) {
				if err := a.create(ctx, object); err != nil {
					return fmt.Errorf("creating a %s: %w", object.GetKind(), err)
				}
			}
			return nil
		})
	}
	check(a.b, group.Wait())
}

// podOf returns the pod for which a sidecar speaks. Past the first 1,000 services' pods, several speak for one.
func podOf(sidecar int) (service largemesh.Service, pod string) {
	service = largemesh.Service(sidecar % 1000)
	return service, service.Pod(service.Versions()[sidecar/1000%2])
}

// serve gives the measured revision the pods of so many sidecars, and no others.
func (a *apiServer) serve(sidecars int) {
	var group errgroup.Group
	group.SetLimit(writers)
	pods := min(sidecars, 2000)
	for i := min(pods, a.served); i < max(pods, a.served); i++ {
		service, pod := podOf(i)
		patch := fmt.Appendf(nil, `{"metadata": {"annotations": {%q: %q}}}`, kube.RevisionAnnotation, map[bool]string{true: "default", false: otherRevision}[i < pods])
		group.Go(func() error {
			_, err := a.CoreV1().Pods(service.Namespace()).Patch(a.b.Context(), pod, types.MergePatchType, patch, metav1.PatchOptions{})
			return err
		})
	}
	check(a.b, group.Wait())
	a.served = pods
}
