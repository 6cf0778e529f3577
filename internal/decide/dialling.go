package decide

import (
	"cmp"
	"time"
	"unique"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
)

// Dialling is what a DestinationRule says of making a connection. It is comparable, so that pooled
// connections outlast a version of the plan, but not a change to any of this.
type Dialling struct {
	ConnectTimeout time.Duration
	Probes         Probes
	Credential     Credential
}

// Probes is TCP's keep-alive. A value of 0 is not set.
type Probes struct {
	Enabled        bool
	Count          int
	Idle, Interval time.Duration
}

// Over fills in what p does not set from other settings, which may be nil.
func (p Probes) Over(other *planv1.TCPProbes) Probes {
	return Probes{
		Enabled: p.Enabled || other != nil, Count: cmp.Or(p.Count, int(other.GetCount())),
		Idle: cmp.Or(p.Idle, other.GetIdle().AsDuration()), Interval: cmp.Or(p.Interval, other.GetInterval().AsDuration()),
	}
}

// Credential is what a caller proves itself with outside the mesh, and what it trusts there.
type Credential struct {
	Certificate, Key, Roots, Revoked Material
	// Unavailable is set where nothing may be sent. It says why.
	Unavailable string
}

// Material is PEM or, without that, the path of a file that holds it. The zero value is none.
type Material struct{ PEM, Path string }

// NotSelected is why a sidecar lacks the Secret of a rule that is meant for gateways.
const NotSelected = "its Secret is only for gateways, and for the sidecars that a workloadSelector picks"

// NoFiles is why an ambient pod lacks the certificates of a rule that names their files.
const NoFiles = "it names files, and an ambient pod's proxy is its node's and has none of the pod's; use credentialName"

// systemRoots is the one file that is the same for every proxy.
const systemRoots = "/etc/ssl/certs/ca-certificates.crt"

func dialling(policy *planv1.PortPolicy, caller *planv1.Workload) (handle unique.Handle[Dialling]) {
	sockets := policy.GetSockets()
	d := Dialling{
		ConnectTimeout: sockets.GetConnectTimeout().AsDuration(),
		Probes:         Probes{}.Over(sockets.GetProbes()),
		Credential:     CredentialFor(policy.GetTls(), caller),
	}
	if d != (Dialling{}) {
		handle = unique.Make(d)
	}
	return handle
}

// CredentialFor returns what some TLS settings come to for one caller. tls may be nil.
func CredentialFor(tls *planv1.ClientTLS, caller *planv1.Workload) Credential {
	client := caller.Client
	if backend := tls.GetBackend(); backend != nil {
		own := client.GetBackendCredential()
		return Credential{
			Certificate: Material{PEM: string(own.GetCertificate())}, Key: Material{PEM: string(own.GetKey())},
			Roots: Material{PEM: string(backend.Roots)}, Unavailable: cmp.Or(backend.Unavailable, own.GetUnavailable()),
		}
	}
	secret, files := client.GetCredentials()[tls.GetCredential()], tls.GetFiles()
	if secret == nil && tls.GetCredential() != "" {
		return Credential{Unavailable: NotSelected}
	}
	ownRoots := len(files.GetRoots()) > 0 && string(files.GetRoots()) != systemRoots
	if caller.Ambient != nil && (ownRoots || len(files.GetCertificate())+len(files.GetKey())+len(files.GetRevoked()) > 0) {
		return Credential{Unavailable: NoFiles}
	}
	return Credential{
		Certificate: Material{string(secret.GetCertificate()), string(files.GetCertificate())},
		Key:         Material{string(secret.GetKey()), string(files.GetKey())},
		Roots:       Material{string(secret.GetRoots()), string(files.GetRoots())},
		Revoked:     Material{string(secret.GetRevoked()), string(files.GetRevoked())},
		Unavailable: secret.GetUnavailable(),
	}
}
