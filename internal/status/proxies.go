package status

import (
	"cmp"
	"maps"
	"slices"
	"time"

	replicav1 "github.com/clewmesh/clew/api/replica/v1"
	"github.com/clewmesh/clew/internal/kube"
	"github.com/clewmesh/clew/internal/plan"
)

// staleAfter is how long a proxy may take to answer before something is taken to be wrong with it.
const staleAfter = 10 * time.Second

// Listing is the state of a mesh's proxies. Its JSON is a contract with users' scripts.
type Listing struct {
	Proxies []Proxy `json:"proxies"`
	// SilentRevisions are those whose control plane did not answer, and whose proxies are missing.
	SilentRevisions []kube.Revision `json:"silentRevisions,omitempty"`
}

// Proxy is the one in a pod.
type Proxy struct {
	Name     plan.WorkloadID `json:"name"`
	Role     Role            `json:"role"`
	Revision kube.Revision   `json:"revision"`
	State    State           `json:"state"`
	// Message says what was rejected, or why a pod is not captured.
	Message string `json:"message,omitempty"`
	// Reserves is nil until [Listing.AddReservations] finds the pod.
	Reserves *Reservation `json:"reserves,omitempty"`
	// The rest is known only of one that is connected.
	Version           string    `json:"version,omitempty"`
	CertificateExpiry time.Time `json:"certificateExpiry,omitzero"`
	Replica           string    `json:"replica,omitempty"`
}

// Role is what a proxy does.
type Role string

// The roles.
const (
	Sidecar Role = "sidecar"
	Gateway Role = "gateway"
	// Proxyless is an app's gRPC library, with the agent that supplies it.
	Proxyless Role = "proxyless"
	// Ambient is a pod's share of its node's proxy.
	Ambient Role = "ambient"
)

// State says whether a proxy has the current plan.
type State string

// The states.
const (
	Synced State = "Synced"
	// Syncing is for one that has just been sent a change, and Stale for one that does not answer it.
	Syncing State = "Syncing"
	Stale   State = "Stale"
	// Rejecting is for one that cannot act on some of its plan.
	Rejecting State = "Rejected"
	// Disconnected is for a pod that takes traffic while no replica serves it. NotRunning is for one
	// that is starting or ending.
	Disconnected State = "Disconnected"
	NotRunning   State = "NotRunning"
	// NotCaptured is for a pod that is labelled for ambient mode, and runs outside the mesh.
	NotCaptured State = "NotCaptured"
)

// Listing returns the proxies of one namespace, or of all for "", in order of name.
func (s Survey) Listing(namespace string, now time.Time) Listing {
	byName := map[plan.WorkloadID]Proxy{}
	for _, report := range s.Reports {
		for _, reported := range report.Proxies {
			proxy := describe(report, reported, now)
			if in, _ := proxy.Name.Split(); (namespace == "" || in == namespace) && byName[proxy.Name].Replica == "" {
				byName[proxy.Name] = proxy
			}
		}
	}
	proxies := slices.AppendSeq([]Proxy{}, maps.Values(byName))
	slices.SortFunc(proxies, func(a, b Proxy) int { return cmp.Compare(a.Name, b.Name) })
	return Listing{proxies, s.Silent}
}

func describe(report *replicav1.ReportResponse, reported *replicav1.Proxy, now time.Time) Proxy {
	proxy := Proxy{Name: plan.WorkloadID(reported.Workload), Role: Sidecar, Revision: kube.Revision(report.Revision), State: Synced}
	switch {
	case reported.Gateway:
		proxy.Role = Gateway
	case reported.Proxyless:
		proxy.Role = Proxyless
	case reported.Ambient:
		proxy.Role = Ambient
	}
	c := reported.Connection
	switch {
	case c.GetCaptureFault() != "":
		proxy.State, proxy.Message = NotCaptured, c.CaptureFault
	case c == nil && reported.Ready && reported.Uncaptured:
		proxy.State, proxy.Message = NotCaptured, "no node proxy has taken it; ambient mode needs clew install --set profile=ambient"
	case c == nil && reported.Ready:
		proxy.State = Disconnected
	case c == nil:
		proxy.State = NotRunning
	case c.AwaitedSince != nil && now.Sub(c.AwaitedSince.AsTime()) > staleAfter:
		proxy.State = Stale
	case len(c.Rejections) > 0:
		proxy.State, proxy.Message = Rejecting, c.Rejections[0].Message
	case c.AwaitedSince != nil || c.Acknowledged < 0 || reported.Uncaptured:
		proxy.State = Syncing
	}
	if c != nil {
		if proxy.Version, proxy.Replica = c.Release, report.Replica; c.CertificateExpiry != nil {
			proxy.CertificateExpiry = c.CertificateExpiry.AsTime()
		}
	}
	return proxy
}
