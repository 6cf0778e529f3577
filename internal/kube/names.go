// Package kube is what the parts of Clew that touch Kubernetes share: the names by which they find
// each other, and the way to a cluster.
package kube

import (
	"cmp"
	"fmt"
	"net"
	"strconv"
)

// The ports of the control plane's pods.
const (
	// DiscoveryPort serves the plan and certificates to proxies, and reports to other replicas.
	DiscoveryPort = 15012
	// WebhookPort is the one port besides 443 that a private GKE cluster's API server may reach.
	WebhookPort = 10250
	// MonitoringPort serves LivePath, ReadyPath and /metrics in plain HTTP.
	MonitoringPort = 15014
	// WebhookServicePort is the Service's port for WebhookPort. The others keep their numbers.
	WebhookServicePort = 443
)

// The control plane's routes.
const (
	InjectPath   = "/inject"
	ValidatePath = "/validate"
	LivePath     = "/healthz"
	ReadyPath    = "/readyz"
)

// Labels, annotations and keys.
const (
	// AppLabel has the value ControlApp on the control plane's pods and Service, of every revision.
	AppLabel   = "app"
	ControlApp = "clew-control"
	// NodeApp is its value on the node agent's DaemonSet and pods.
	NodeApp = "clew-node"
	// ManagerLabel has the value Manager on all that the installer makes, and on Clew's GatewayClasses.
	ManagerLabel = "app.kubernetes.io/managed-by"
	Manager      = "clew"
	// RevisionLabel is on the control plane's objects. Users put it on what is meant for one revision.
	RevisionLabel = "istio.io/rev"
	// RevisionAnnotation marks a pod that runs Clew's proxy, and names the revision that serves it.
	RevisionAnnotation = "clew/revision"

	// MeshKey holds a MeshConfig in [Installation.MeshConfigMap].
	MeshKey = "mesh"
	// InjectionKey holds the injector's settings, as JSON, in [Installation.SettingsConfigMap].
	InjectionKey = "injection"

	// PluggedCASecret is the user's own CA. Without it, the control plane keeps one in OwnCASecret.
	PluggedCASecret = "cacerts"
	OwnCASecret     = "istio-ca-secret"
)

// Revision tells apart control planes that run side by side. The zero value is DefaultRevision.
type Revision string

// DefaultRevision is the one that istio-injection=enabled selects.
const DefaultRevision Revision = "default"

func (r Revision) String() string { return string(cmp.Or(r, DefaultRevision)) }

// IsDefault reports whether r is the default revision.
func (r Revision) IsDefault() bool { return r == "" || r == DefaultRevision }

// Qualify returns the name that this revision gives to its own copy of an object.
func (r Revision) Qualify(name string) string {
	if r.IsDefault() {
		return name
	}
	return name + "-" + string(r)
}

// Installation is one control plane.
type Installation struct {
	Namespace string   `json:"namespace"`
	Revision  Revision `json:"revision"`
}

// Control is the name of the control plane's Deployment, Service, ServiceAccount and Lease.
func (i Installation) Control() string { return i.Revision.Qualify(ControlApp) }

// Node is the name of the node agent's DaemonSet and ServiceAccount, and of its CNI plugin.
func (i Installation) Node() string { return i.Revision.Qualify(NodeApp) }

// Viewer is the ServiceAccount whose token lets its bearer list the proxies of every namespace.
func (i Installation) Viewer() string { return i.Revision.Qualify("clew-viewer") }

// MeshConfigMap is the name of the ConfigMap with the mesh-wide settings.
func (i Installation) MeshConfigMap() string { return i.Revision.Qualify("istio") }

// SettingsConfigMap is the name of the ConfigMap with Clew's own settings.
func (i Installation) SettingsConfigMap() string { return i.Revision.Qualify("clew") }

// Injector is the name of the MutatingWebhookConfiguration. The control plane fills in its caBundle.
func (i Installation) Injector() string { return i.Revision.Qualify("clew-injector") }

// Validator is the name of the ValidatingWebhookConfiguration. The control plane fills in its caBundle.
func (i Installation) Validator() string { return i.Revision.Qualify("clew-validator") }

// Host is the name of the control plane's Service, which its certificate is for.
func (i Installation) Host() string { return i.Control() + "." + i.Namespace + ".svc" }

// DiscoveryAddress is where proxies reach the control plane.
func (i Installation) DiscoveryAddress() string {
	return net.JoinHostPort(i.Host(), strconv.Itoa(DiscoveryPort))
}

// Outdated returns the error for a control plane that lacks what it is asked for.
func (i Installation) Outdated() error {
	return fmt.Errorf("the control plane %s/%s is of an earlier release; run clew upgrade", i.Namespace, i.Control())
}
