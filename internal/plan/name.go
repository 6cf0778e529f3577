// Package plan names and stores the resources that the compiler makes and that proxies act on.
//
// Resources live in layers. A workload's view of the mesh is a short list of layers, so that what
// many proxies see alike is compiled, encoded and stored once.
package plan

import (
	"net/netip"
	"strconv"
	"strings"

	"github.com/clewmesh/clew/internal/hostname"
)

// WorkloadID names a workload, as "namespace/name".
type WorkloadID string

// NewWorkloadID joins a namespace and a name.
func NewWorkloadID(namespace, name string) WorkloadID { return WorkloadID(namespace + "/" + name) }

// Split returns the namespace and the name.
func (id WorkloadID) Split() (namespace, name string) {
	namespace, name, _ = strings.Cut(string(id), "/")
	return namespace, name
}

// Layer returns the layer that only this workload's proxy receives.
func (id WorkloadID) Layer() Layer { return Layer("workload/" + id) }

// Layer names a set of resources that proxies receive together. It holds no space.
type Layer string

// The layers that are the same for all who have them. The last two are ambient mode's.
const (
	MeshLayer      Layer = "mesh"
	PodsLayer      Layer = "pods"
	WaypointsLayer Layer = "waypoints"
)

// Key finds a resource within a layer.
type Key string

// WorkloadKey finds the Workload in a workload's own layer.
const WorkloadKey Key = "workload"

// AddressKey finds an Address.
func AddressKey(ip netip.Addr) Key { return Key("address/" + ip.String()) }

// PortKey finds a Port.
func PortKey(port uint32) Key { return Key("port/" + strconv.Itoa(int(port))) }

// HostKey finds a Host.
func HostKey(host hostname.Name) Key { return Key("host/" + host) }

// VirtualHostKey finds a VirtualHost in a gateway's own layer.
func VirtualHostKey(group string, host hostname.Name) Key {
	return Key("vhost/" + group + "/" + string(host))
}

// DestinationKey finds a Destination.
func DestinationKey(host hostname.Name) Key { return Key("destination/" + host) }

// EndpointsKey finds an Endpoints.
func EndpointsKey(host hostname.Name) Key { return Key("endpoints/" + host) }

// WaypointKey finds the Waypoint of a host as one namespace defines it.
func WaypointKey(namespace string, host hostname.Name) Key {
	return Key("waypoint/" + namespace + "/" + string(host))
}

// PodKey finds the Endpoint that has an address.
func PodKey(ip netip.Addr) Key { return Key("pod/" + ip.String()) }

// Name finds a resource in the whole plan.
type Name struct {
	Layer Layer
	Key   Key
}

// String returns the name as it is sent.
func (n Name) String() string { return string(n.Layer) + " " + string(n.Key) }

// ParseName reverses [Name.String].
func ParseName(text string) (Name, bool) {
	layer, key, ok := strings.Cut(text, " ")
	return Name{Layer(layer), Key(key)}, ok
}
