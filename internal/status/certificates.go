package status

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"maps"
	"slices"
	"time"

	replicav1 "github.com/clewmesh/clew/api/replica/v1"
	"github.com/clewmesh/clew/internal/identity"
	"github.com/clewmesh/clew/internal/kube"
	"github.com/clewmesh/clew/internal/plan"
)

// CertificatesPath serves [Certificates] to the installation's viewer, as ListingPath serves the proxies.
const CertificatesPath = "/certificates"

// Certificates is who holds what, in all the revisions of a namespace. Its JSON is a contract with users' scripts.
type Certificates struct {
	// Replicas starts with the one that was asked.
	Replicas []Replica `json:"replicas"`
	// SilentReplicas are ready, but did not answer.
	SilentReplicas []string `json:"silentReplicas,omitempty"`
	Proxies        []Holder `json:"proxies"`
}

// Replica is one of a control plane.
type Replica struct {
	Name     string        `json:"name"`
	Revision kube.Revision `json:"revision"`
	// CA is nil for one of an earlier release.
	CA *Authority `json:"ca,omitempty"`
}

// Authority is the CA that a replica uses.
type Authority struct {
	Secret string `json:"secret"`
	// Chain leads from the certificate that signs to its root.
	Chain []Certificate `json:"chain"`
	Roots []Certificate `json:"roots"`
	// MeshRoots are those of the mesh's caCertificates that every proxy trusts.
	MeshRoots []Certificate `json:"meshRoots,omitempty"`
	// Signers are outside the mesh, and sign for workloads in place of Chain.
	Signers []Signer `json:"signers,omitempty"`
	// Stage is that of a rotation, and Successor the CA that it leads to.
	Stage     string               `json:"stage,omitempty"`
	Successor identity.Fingerprint `json:"successor,omitempty"`
	// Refusal says why what is stored now is not in use.
	Refusal string `json:"refusal,omitempty"`
}

// Signer is one that CertificateSigningRequests go to.
type Signer struct {
	Name  string        `json:"name"`
	Roots []Certificate `json:"roots"`
}

// Certificate is a CA's.
type Certificate struct {
	Fingerprint identity.Fingerprint `json:"fingerprint"`
	Subject     string               `json:"subject"`
	Expiry      time.Time            `json:"expiry"`
}

// Holder is a proxy, with what it says of its certificate.
type Holder struct {
	Name    plan.WorkloadID `json:"name"`
	State   Holding         `json:"state"`
	Version string          `json:"version,omitempty"`
	Expiry  time.Time       `json:"expiry,omitzero"`
	// Root is the one that its certificate leads to.
	Root    identity.Fingerprint   `json:"root,omitempty"`
	Trusted []identity.Fingerprint `json:"trusted,omitempty"`
	// Mounted are those of the control plane's roots that the kubelet has passed on to it.
	Mounted []identity.Fingerprint `json:"mounted,omitempty"`
}

// Holding says whether a proxy has what the control plane would give it now.
type Holding string

// The states of a holder.
const (
	Current  Holding = "Current"
	Outdated Holding = "Outdated"
	// Unreported is for a proxy of an earlier release, and Uncertified for one that has no certificate yet.
	Unreported  Holding = "Unreported"
	Uncertified Holding = "NoCertificate"
	// These two mean what they do as a [State].
	HolderDisconnected = Holding(Disconnected)
	HolderNotRunning   = Holding(NotRunning)
)

// Certificates returns the replicas, and the proxies in order of name.
func (s Survey) Certificates() Certificates {
	c := Certificates{SilentReplicas: slices.Sorted(slices.Values(s.Unheard))}
	holders := map[string]Holder{}
	for _, report := range s.Reports {
		c.Replicas = append(c.Replicas, Replica{report.Replica, kube.Revision(report.Revision), describeAuthority(report.Authority)})
		for _, proxy := range report.Proxies {
			if proxy.Uncaptured {
				continue
			}
			// Of two connections, the one with the earlier certificate is dead.
			holder := describeHolder(proxy, report.Authority.GetEdition())
			if known, ok := holders[proxy.Workload]; !ok || proxy.Connection != nil && !holder.Expiry.Before(known.Expiry) {
				holders[proxy.Workload] = holder
			}
		}
	}
	c.Proxies = slices.AppendSeq([]Holder{}, maps.Values(holders))
	slices.SortFunc(c.Proxies, func(a, b Holder) int { return cmp.Compare(a.Name, b.Name) })
	return c
}

func describeAuthority(reported *replicav1.Authority) *Authority {
	if reported == nil {
		return nil
	}
	a := &Authority{
		Secret: reported.Secret, Chain: describeAll(reported.Chain), Roots: describeAll(reported.Roots), MeshRoots: describeAll(reported.MeshRoots),
		Stage: reported.Stage, Successor: identity.Fingerprint(reported.Successor), Refusal: reported.Refusal,
	}
	for _, signer := range reported.Signers {
		a.Signers = append(a.Signers, Signer{signer.Name, describeAll(signer.Roots)})
	}
	return a
}

func describeAll(all [][]byte) []Certificate {
	described := []Certificate{}
	for _, der := range all {
		if certificate, err := x509.ParseCertificate(der); err == nil { // a replica sends only what it has parsed
			described = append(described, Describe(certificate))
		}
	}
	return described
}

// Describe returns what users are told of a CA's certificate.
func Describe(certificate *x509.Certificate) Certificate {
	return Certificate{identity.FingerprintOf(certificate), certificate.Subject.String(), certificate.NotAfter}
}

func describeHolder(proxy *replicav1.Proxy, edition string) Holder {
	c := proxy.Connection
	holding := c.GetHolding()
	h := Holder{
		Name: plan.WorkloadID(proxy.Workload), State: Current, Version: c.GetRelease(),
		Root: identity.Fingerprint(holding.GetRoot()), Trusted: fingerprints(holding.GetTrusted()), Mounted: fingerprints(holding.GetMounted()),
	}
	if c.GetCertificateExpiry() != nil {
		h.Expiry = c.CertificateExpiry.AsTime()
	}
	switch {
	case c == nil && proxy.Ready:
		h.State = HolderDisconnected
	case c == nil:
		h.State = HolderNotRunning
	case h.Expiry.IsZero():
		h.State = Uncertified
	case holding.GetEdition() == "":
		h.State = Unreported
	case holding.Edition != edition:
		h.State = Outdated
	}
	return h
}

func fingerprints(texts []string) (all []identity.Fingerprint) {
	for _, text := range texts {
		all = append(all, identity.Fingerprint(text))
	}
	return all
}

// FetchCertificates asks a control plane. The caller must be able to have a token made for its viewer.
func FetchCertificates(ctx context.Context, cluster *kube.Cluster, installation kube.Installation) (Certificates, error) {
	c, err := fetch[Certificates](ctx, cluster, installation, CertificatesPath, "")
	if err != nil {
		return Certificates{}, err
	}
	if len(c.Replicas) == 0 || c.Replicas[0].CA == nil || len(c.Replicas[0].CA.Chain) == 0 {
		return Certificates{}, errors.New("the control plane's answer names no CA")
	}
	return c, nil
}
