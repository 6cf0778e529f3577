// Package crd defines Istio's kinds to an API server.
package crd

import (
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	extensions "istio.io/api/extensions/v1alpha1"
	networking "istio.io/api/networking/v1alpha3"
	networkingbeta "istio.io/api/networking/v1beta1"
	security "istio.io/api/security/v1beta1"
	telemetry "istio.io/api/telemetry/v1alpha1"
	apiextensions "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/clewmesh/clew/internal/config"
)

// Kind is one of the kinds that Istio serves.
type Kind struct {
	Group, Plural string

	// spec is the message that gives the kind its name and its schema.
	spec      proto.Message
	shortName string
	columns   []column
}

type column = apiextensions.CustomResourceColumnDefinition

// Kinds returns all that istio.io/api serves, those of one group together. Clew acts on only some, but
// manifests that hold the others must still apply.
func Kinds() []Kind {
	return []Kind{
		{config.ExtensionsGroup, "trafficextensions", &extensions.TrafficExtension{}, "", columns()},
		{config.ExtensionsGroup, "wasmplugins", &extensions.WasmPlugin{}, "", columns()},
		{config.NetworkingGroup, "destinationrules", &networking.DestinationRule{}, "dr", columns("host")},
		{config.NetworkingGroup, "envoyfilters", &networking.EnvoyFilter{}, "", columns()},
		{config.NetworkingGroup, "gateways", &networking.Gateway{}, "gw", columns()},
		{config.NetworkingGroup, "proxyconfigs", &networkingbeta.ProxyConfig{}, "", columns()},
		{config.NetworkingGroup, "serviceentries", &networking.ServiceEntry{}, "se", columns("hosts", "location", "resolution")},
		{config.NetworkingGroup, "sidecars", &networking.Sidecar{}, "", columns()},
		{config.NetworkingGroup, "virtualservices", &networking.VirtualService{}, "vs", columns("gateways", "hosts")},
		{config.NetworkingGroup, "workloadentries", &networking.WorkloadEntry{}, "we", ageFirst(columns("address"))},
		{config.NetworkingGroup, "workloadgroups", &networking.WorkloadGroup{}, "wg", columns()},
		{config.SecurityGroup, "authorizationpolicies", &security.AuthorizationPolicy{}, "ap", columns("action")},
		{config.SecurityGroup, "peerauthentications", &security.PeerAuthentication{}, "pa", columns("mtls.mode")},
		{config.SecurityGroup, "requestauthentications", &security.RequestAuthentication{}, "ra", columns()},
		{config.TelemetryGroup, "telemetries", &telemetry.Telemetry{}, "telemetry", columns()},
	}
}

// columns returns what kubectl get prints: some fields of the spec, and the age.
func columns(fields ...string) (all []column) {
	for _, field := range fields {
		name := field[strings.LastIndexByte(field, '.')+1:]
		all = append(all, column{Name: strings.ToUpper(name[:1]) + name[1:], Type: "string", JSONPath: ".spec." + field})
	}
	return append(all, column{Name: "Age", Type: "date", JSONPath: ".metadata.creationTimestamp"})
}

func ageFirst(all []column) []column {
	slices.Reverse(all)
	return all
}

// conditionColumns follow Istio's in kubectl get -o wide, so that scripts which cut its columns go on working.
func conditionColumns() (all []column) {
	for _, condition := range []string{"Accepted", "ResolvedRefs", "Programmed"} {
		all = append(all, column{Name: condition, Type: "string", Priority: 1, JSONPath: `.status.conditions[?(@.type=="` + condition + `")].status`})
	}
	return all
}

// Definition returns the kind's CustomResourceDefinition.
func (k Kind) Definition() *apiextensions.CustomResourceDefinition {
	name := string(k.spec.ProtoReflect().Descriptor().Name())
	definition := &apiextensions.CustomResourceDefinition{
		ObjectMeta: metav1.ObjectMeta{Name: k.Plural + "." + k.Group},
		Spec: apiextensions.CustomResourceDefinitionSpec{
			Group: k.Group,
			Scope: apiextensions.NamespaceScoped,
			Names: apiextensions.CustomResourceDefinitionNames{
				Kind: name, ListKind: name + "List", Plural: k.Plural, Singular: strings.ToLower(name),
				ShortNames: strings.Fields(k.shortName),
				Categories: []string{"istio-io", strings.ReplaceAll(k.Group, ".", "-")},
			},
		},
	}
	validation := &apiextensions.CustomResourceValidation{OpenAPIV3Schema: resourceSchema(k.spec)}
	for i, version := range (config.CustomKind{Kind: config.Kind(name), Group: k.Group}).Versions() {
		definition.Spec.Versions = append(definition.Spec.Versions, apiextensions.CustomResourceDefinitionVersion{
			Name: version, Served: true, Storage: i == 0,
			Schema:                   validation,
			Subresources:             &apiextensions.CustomResourceSubresources{Status: &apiextensions.CustomResourceSubresourceStatus{}},
			AdditionalPrinterColumns: slices.Concat(k.columns, conditionColumns()),
		})
	}
	return definition
}
