// Package configtest writes and reads small meshes for tests.
package configtest

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/config/files"
)

// TryRead reads YAML documents, whose objects are in the namespace "shop" unless they name another.
func TryRead(documents ...string) (files.Result, error) {
	return files.Load(files.Input{Paths: []string{files.StandardInput}, Namespace: "shop", Stdin: strings.NewReader(strings.Join(documents, "\n---\n"))})
}

// Read is TryRead for documents that must be readable.
func Read(t testing.TB, documents ...string) files.Result {
	t.Helper()
	read, err := TryRead(documents...)
	if err != nil {
		t.Fatal(err)
	}
	return read
}

// Object returns a document. name is "name" or "namespace/name", and spec is in flow style, without braces.
func Object(kind, name, spec string) string {
	apiVersion := "networking.istio.io/v1"
	if kind == "Service" || kind == "Pod" {
		apiVersion = "v1"
	}
	for _, k := range config.IstioKinds() {
		if string(k.Kind) == kind {
			apiVersion = k.Group + "/" + k.Versions()[0]
		}
	}
	for _, k := range slices.Concat(config.GatewayAPIKinds(), config.IngressKinds()) {
		if string(k.Kind) == kind {
			apiVersion = k.Group + "/v1"
		}
	}
	return fmt.Sprintf("apiVersion: %s\nkind: %s\nmetadata: {%s}\nspec: {%s}", apiVersion, config.Kind(kind).Written(), metadata(name), spec)
}

func metadata(name string) string {
	if namespace, name, ok := strings.Cut(name, "/"); ok {
		return fmt.Sprintf("namespace: %s, name: %s", namespace, name)
	}
	return "name: " + name
}

// Pod returns a pod whose service account has its name. labels are in flow style, without braces.
func Pod(name, labels string) string {
	account := name[strings.IndexByte(name, '/')+1:]
	return fmt.Sprintf("apiVersion: v1\nkind: Pod\nmetadata: {%s, labels: {%s}}\nspec: {serviceAccountName: %s, containers: [{name: app}]}", metadata(name), labels, account)
}

// App returns a pod, labelled with its name as "app", and a Service for it. The Service's ports are
// 80 for HTTP, 90 for TCP, 443 for TLS, and 70, which declares nothing.
func App(name string) string {
	label := "app: " + name[strings.IndexByte(name, '/')+1:]
	return Pod(name, label) + "\n---\n" + Object("Service", name, "selector: {"+label+"}, "+
		"ports: [{name: http, port: 80, targetPort: 8080}, {name: tcp, port: 90}, {name: tls, port: 443}, {name: any, port: 70}]")
}

// MeshConfig returns Istio's ConfigMap. settings are in flow style, without braces.
func MeshConfig(settings string) string {
	return "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: istio, namespace: istio-system}\ndata:\n  mesh: |\n    {" + settings + "}"
}

// Waypoint returns an ambient namespace "shop", and the waypoint that it uses for some traffic, such as "service".
func Waypoint(traffic string) string {
	return `apiVersion: v1
kind: Namespace
metadata: {name: shop, labels: {istio.io/dataplane-mode: ambient, istio.io/use-waypoint: waypoint}}
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: waypoint, labels: {istio.io/waypoint-for: ` + traffic + `}}
spec: {gatewayClassName: istio-waypoint, listeners: [{name: mesh, port: 15008, protocol: HBONE}]}`
}

// The targetRefs of a policy for all that passes that waypoint, and for the Service "api".
const (
	AtWaypoint = "targetRefs: [{group: gateway.networking.k8s.io, kind: Gateway, name: waypoint}]"
	AtAPI      = "targetRefs: [{group: '', kind: Service, name: api}]"
)
