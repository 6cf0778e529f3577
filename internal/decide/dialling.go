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

func dialling(policy *planv1.PortPolicy, client *planv1.Client) (handle unique.Handle[Dialling]) {
	sockets := policy.GetSockets()
	d := Dialling{
		ConnectTimeout: sockets.GetConnectTimeout().AsDuration(),
		Probes:         Probes{}.Over(sockets.GetProbes()),
		Credential:     CredentialFor(policy.GetTls(), client),
	}
	if d != (Dialling{}) {
		handle = unique.Make(d)
	}
	return handle
}

// CredentialFor returns what some TLS settings come to for one caller. Both may be nil.
func CredentialFor(tls *planv1.ClientTLS, client *planv1.Client) Credential {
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
	return Credential{
		Certificate: Material{string(secret.GetCertificate()), string(files.GetCertificate())},
		Key:         Material{string(secret.GetKey()), string(files.GetKey())},
		Roots:       Material{string(secret.GetRoots()), string(files.GetRoots())},
		Revoked:     Material{string(secret.GetRevoked()), string(files.GetRevoked())},
		Unavailable: secret.GetUnavailable(),
	}
}
