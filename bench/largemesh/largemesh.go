// Package largemesh makes a mesh of any size. Each service has a Service, two versions, a DestinationRule,
// a VirtualService of three rules and an AuthorizationPolicy.
package largemesh

import (
	"bytes"
	_ "embed"
	"encoding/binary"
	"net/netip"
	"slices"
	"strconv"
	"text/template"
)

// PerNamespace is how many services share one.
const PerNamespace = 20

//go:embed services.yaml.tmpl
var serviceTemplate string

// Service is one of the mesh's, known by its position.
type Service int

// Name is also that of its account and of its rules.
func (s Service) Name() string { return "svc" + strconv.Itoa(int(s%PerNamespace)) }

// Namespace returns the one that it is in.
func (s Service) Namespace() string { return "ns" + strconv.Itoa(int(s/PerNamespace)) }

// First reports whether it is the first of its namespace.
func (s Service) First() bool { return s%PerNamespace == 0 }

// Versions returns those of its pods.
func (Service) Versions() []string { return []string{"v1", "v2"} }

// Pod returns the name of a version's pod in a live mesh.
func (s Service) Pod(version string) string { return s.Name() + "-" + version }

// Address returns its cluster IP in a live mesh. Kubernetes takes the first few for itself.
func (s Service) Address() netip.Addr { return address(10<<24 | 96<<16 + 256 + int(s)) }

// PodAddress returns that of a version's pod in a live mesh.
func (s Service) PodAddress(version string) netip.Addr {
	return address(10<<24 | 128<<16 + 1 + int(s)*len(s.Versions()) + slices.Index(s.Versions(), version))
}

func address(n int) netip.Addr {
	return netip.AddrFrom4([4]byte(binary.BigEndian.AppendUint32(nil, uint32(n))))
}

// Callers are the two services before it in its namespace, and its namesake in the namespace before.
func (s Service) Callers() []Service {
	first := s - s%PerNamespace
	callers := []Service{first + (s+PerNamespace-1)%PerNamespace, first + (s+PerNamespace-2)%PerNamespace}
	if first > 0 {
		callers = append(callers, s-PerNamespace)
	}
	return callers
}

// Generate returns the YAML of the services from one position up to another. A live mesh has ready Pods,
// EndpointSlices and cluster IPs in place of Deployments.
func Generate(from, to int, live bool) ([]byte, error) {
	documents, err := template.New("service").Funcs(template.FuncMap{"live": func() bool { return live }}).Parse(serviceTemplate)
	var out bytes.Buffer
	for s := Service(from); s < Service(to) && err == nil; s++ {
		err = documents.Execute(&out, s)
	}
	return bytes.TrimPrefix(out.Bytes(), []byte("---\n")), err
}
