package apitest

import (
	"bytes"
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"flag"
	"io"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/clewmesh/clew/internal/bootstrap"
	"github.com/clewmesh/clew/internal/kube"
	"github.com/clewmesh/clew/internal/meshtest"
	"github.com/clewmesh/clew/internal/meshtest/netnstest"
	"github.com/clewmesh/clew/internal/meshtest/podtest"
)

var programs = flag.String("kubernetes", "", "the `folder` that has etcd and kube-apiserver")

const (
	folder         = "/run/kubernetes/"
	kubeconfigFile = folder + "kubeconfig"
	kubeconfig     = `{apiVersion: v1, kind: Config, current-context: test, contexts: [{name: test, context: {cluster: test, user: test}}],
clusters: [{name: test, cluster: {server: "https://127.0.0.1:6443", insecure-skip-tls-verify: true}}], users: [{name: test, user: {token: secret}}]}`
)

// Server is an API server that lasts until its test ends.
type Server struct {
	*kube.Cluster
	t       testing.TB
	clew    string
	process *podtest.Process
}

// Start returns one that has what clew install would give the control plane to read. clew is that program.
func Start(t testing.TB, clew string) *Server {
	s := &Server{t: t, clew: clew}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	s.check(err)
	encoded, err := x509.MarshalECPrivateKey(key)
	s.check(err)
	podtest.WriteFile(t, folder+"key", string(pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: encoded})))
	podtest.WriteFile(t, folder+"tokens", "secret,test,test,system:masters\n")
	podtest.WriteFile(t, kubeconfigFile, kubeconfig)
	podtest.Start(t, nil, "etcd", exec.Command(filepath.Join(*programs, "etcd"), "--data-dir", t.TempDir(), "--unsafe-no-fsync", "--log-level", "error"))
	s.Resume()
	manifests, err := exec.Command(clew, "install", "--dry-run", "--set", "profile=minimal").Output()
	s.check(err)
	objects, err := Decode(manifests)
	s.check(err)
	for _, object := range objects {
		// No pod could answer a webhook.
		if slices.Contains([]string{"Namespace", "CustomResourceDefinition", "ConfigMap"}, object.GetKind()) {
			s.check(s.Create(t.Context(), object))
		}
	}
	return s
}

// Kill ends the API server, and leaves etcd running.
func (s *Server) Kill() { s.process.Kill() }

// Resume starts the API server, and waits until it is ready.
func (s *Server) Resume() {
	s.process = podtest.Start(s.t, nil, "kube-apiserver", exec.Command(filepath.Join(*programs, "kube-apiserver"),
		"--etcd-servers", "http://127.0.0.1:2379", "--cert-dir", folder, "--advertise-address", netnstest.Node4.String(),
		"--service-cluster-ip-range", "10.96.0.0/16", "--token-auth-file", folder+"tokens", "--authorization-mode", "RBAC",
		"--service-account-issuer", "https://kubernetes.default.svc", "--service-account-key-file", folder+"key", "--service-account-signing-key-file", folder+"key"))
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfigFile)
	s.check(err)
	s.await("the API server", func() (err error) {
		if s.Cluster == nil {
			s.Cluster, err = kube.Connect(s.t.Context(), config)
		}
		if err == nil {
			_, err = s.Discovery().RESTClient().Get().AbsPath("/readyz").DoRaw(s.t.Context())
		}
		return err
	})
}

func (s *Server) check(err error) {
	if s.t.Helper(); err != nil {
		s.t.Fatal(err)
	}
}

func (s *Server) await(what string, try func() error) {
	var err error
	if !meshtest.Eventually(func() bool { err = try(); return err == nil }) {
		s.t.Fatalf("waiting for %s: %v", what, err)
	}
}

// Decode reads documents of YAML.
func Decode(manifests []byte) (objects []*unstructured.Unstructured, _ error) {
	for decoder := yaml.NewYAMLToJSONDecoder(bytes.NewReader(manifests)); ; {
		object := new(unstructured.Unstructured)
		if err := decoder.Decode(object); errors.Is(err, io.EOF) {
			return objects, nil
		} else if err != nil {
			return nil, err
		}
		objects = append(objects, object)
	}
}

// ResourceOf returns the client for an object's kind and namespace.
func (s *Server) ResourceOf(object *unstructured.Unstructured) dynamic.ResourceInterface {
	resource, _ := meta.UnsafeGuessKindToResource(object.GroupVersionKind())
	if object.GetKind() == "Gateway" {
		resource.Resource = "gateways"
	}
	return s.Dynamic.Resource(resource).Namespace(object.GetNamespace())
}

// Create stores an object, and a Pod's status too.
func (s *Server) Create(ctx context.Context, object *unstructured.Unstructured) error {
	created, err := s.ResourceOf(object).Create(ctx, object, metav1.CreateOptions{})
	if err == nil && object.GetKind() == "Pod" {
		created.Object["status"] = object.Object["status"]
		_, err = s.ResourceOf(object).UpdateStatus(ctx, created, metav1.UpdateOptions{})
	}
	return err
}

// Token returns the one that a kubelet would give a pod's proxy.
func (s *Server) Token(ctx context.Context, namespace, account, pod string) (string, error) {
	granted, err := s.CoreV1().ServiceAccounts(namespace).CreateToken(ctx, account, &authenticationv1.TokenRequest{
		Spec: authenticationv1.TokenRequestSpec{Audiences: []string{bootstrap.TokenAudience}, BoundObjectRef: &authenticationv1.BoundObjectReference{Kind: "Pod", Name: pod}},
	}, metav1.CreateOptions{})
	if err != nil {
		return "", err
	}
	return granted.Status.Token, nil
}
