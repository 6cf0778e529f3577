package plan

import (
	"cmp"
	"strings"
	"unique"
)

// The labels by which telemetry knows a workload.
const (
	appLabel               = "app"
	versionLabel           = "version"
	qualifiedAppLabel      = "app.kubernetes.io/name"
	qualifiedVersionLabel  = "app.kubernetes.io/version"
	canonicalNameLabel     = "service.istio.io/canonical-name"
	canonicalRevisionLabel = "service.istio.io/canonical-revision"
)

// IntroducedLabels returns the labels by which a proxy introduces its workload to another, for telemetry.
func IntroducedLabels() []string {
	return []string{appLabel, qualifiedAppLabel, canonicalNameLabel, versionLabel, qualifiedVersionLabel, canonicalRevisionLabel}
}

// IdentityScheme is what a SPIFFE ID has before its principal.
const IdentityScheme = "spiffe://"

// Party is one end of a hop, as telemetry tells of it. What is not known is empty.
type Party struct {
	Namespace, Workload string
	App, Version        string
	// Name and Revision are Istio's canonical ones.
	Name, Revision string
	// Principal is its SPIFFE ID without the scheme, where the hop has mutual TLS.
	Principal string
}

// NewParty takes a SPIFFE ID with or without its scheme, or "".
func NewParty(namespace, workload string, labels map[string]string, identity string) Party {
	app, version := cmp.Or(labels[qualifiedAppLabel], labels[appLabel]), cmp.Or(labels[qualifiedVersionLabel], labels[versionLabel])
	return Party{
		Namespace: namespace, Workload: workload, App: app, Version: version,
		Name: cmp.Or(labels[canonicalNameLabel], app, workload), Revision: cmp.Or(labels[canonicalRevisionLabel], version),
		Principal: strings.TrimPrefix(identity, IdentityScheme),
	}
}

// PartyRef stands for a party in one word, so that each request can be counted without hashing seven names.
// The zero value is for one of which nothing is known.
type PartyRef struct{ handle unique.Handle[Party] }

// Ref hashes all of p, so its result is worth keeping with a connection or an endpoint.
func (p Party) Ref() PartyRef { return PartyRef{unique.Make(p)} }

// Party returns the one that r stands for.
func (r PartyRef) Party() Party {
	if r == (PartyRef{}) {
		return Party{}
	}
	return r.handle.Value()
}
