package config

import "slices"

// Reason is one CamelCase word for a kind of finding.
type Reason string

// The reasons. [Reasons] says what each is for.
const (
	InvalidSpec Reason = "InvalidSpec"
	Unsupported Reason = "Unsupported"
	Duplicate   Reason = "Duplicate"

	HostNotFound     Reason = "HostNotFound"
	PortNotFound     Reason = "PortNotFound"
	SubsetNotFound   Reason = "SubsetNotFound"
	GatewayNotFound  Reason = "GatewayNotFound"
	DelegateUnusable Reason = "DelegateUnusable"
	WorkloadNotFound Reason = "WorkloadNotFound"
	SecretUnusable   Reason = "SecretUnusable"
	ProviderNotFound Reason = "ProviderNotFound"
	KeysUnavailable  Reason = "KeysUnavailable"

	SelectorUnmatched Reason = "SelectorUnmatched"
	SubsetEmpty       Reason = "SubsetEmpty"
	HostUnmatched     Reason = "HostUnmatched"
	HostNotOnGateway  Reason = "HostNotOnGateway"
	PortNotExposed    Reason = "PortNotExposed"
	Ineffective       Reason = "Ineffective"

	RuleShadowed      Reason = "RuleShadowed"
	RuleNeverMatches  Reason = "RuleNeverMatches"
	NoDefaultRoute    Reason = "NoDefaultRoute"
	PortRequired      Reason = "PortRequired"
	DestinationHidden Reason = "DestinationHidden"
	PortInAuthority   Reason = "PortInAuthority"
	PathMangled       Reason = "PathMangled"
	WeightMisleading  Reason = "WeightMisleading"
	RoutesBypassed    Reason = "RoutesBypassed"

	HostConflict       Reason = "HostConflict"
	HostTakenOver      Reason = "HostTakenOver"
	ServerConflict     Reason = "ServerConflict"
	SelectorConflict   Reason = "SelectorConflict"
	ProtocolConflict   Reason = "ProtocolConflict"
	ProtocolUndeclared Reason = "ProtocolUndeclared"
	PortCaptured       Reason = "PortCaptured"

	TLSMismatch       Reason = "TLSMismatch"
	DeniesEveryone    Reason = "DeniesEveryone"
	PolicyBypass      Reason = "PolicyBypass"
	NotTargetPort     Reason = "NotTargetPort"
	CallerUnknown     Reason = "CallerUnknown"
	TokensNotVerified Reason = "TokensNotVerified"

	NotInjected       Reason = "NotInjected"
	AnnotationIgnored Reason = "AnnotationIgnored"
	AnnotationInvalid Reason = "AnnotationInvalid"
	ProxyUserTaken    Reason = "ProxyUserTaken"

	GRPCUnsupported   Reason = "GRPCUnsupported"
	GRPCFailsClosed   Reason = "GRPCFailsClosed"
	GRPCNotPermissive Reason = "GRPCNotPermissive"

	AutoscalerSkewed  Reason = "AutoscalerSkewed"
	AutoscalerBlind   Reason = "AutoscalerBlind"
	ExitCodeAmbiguous Reason = "ExitCodeAmbiguous"
)

// The reasons that Gateway API defines.
const (
	NoMatchingParent            Reason = "NoMatchingParent"
	NotAllowedByListeners       Reason = "NotAllowedByListeners"
	NoMatchingListenerHostname  Reason = "NoMatchingListenerHostname"
	BackendNotFound             Reason = "BackendNotFound"
	RefNotPermitted             Reason = "RefNotPermitted"
	InvalidKind                 Reason = "InvalidKind"
	UnsupportedValue            Reason = "UnsupportedValue"
	UnsupportedProtocol         Reason = "UnsupportedProtocol"
	PortUnavailable             Reason = "PortUnavailable"
	HostnameConflict            Reason = "HostnameConflict"
	InvalidRouteKinds           Reason = "InvalidRouteKinds"
	InvalidCertificateRef       Reason = "InvalidCertificateRef"
	InvalidClientCertificateRef Reason = "InvalidClientCertificateRef"
	InvalidCACertificateRef     Reason = "InvalidCACertificateRef"
	InvalidCACertificateKind    Reason = "InvalidCACertificateKind"
	UnsupportedAddress          Reason = "UnsupportedAddress"
	AddressNotUsable            Reason = "AddressNotUsable"
	NotAllowed                  Reason = "NotAllowed"
	ParentNotAccepted           Reason = "ParentNotAccepted"
	TargetNotFound              Reason = "TargetNotFound"
	Conflicted                  Reason = "Conflicted"
)

type reasonEntry struct {
	reason   Reason
	severity Severity
	summary  string
	istio    []string
}

var reasonEntries = []reasonEntry{
	{InvalidSpec, Error, "A cluster with Istio refuses it.", []string{"IST0106"}},
	{Unsupported, Warning, "Clew does not act on a valid field or kind.", []string{"IST0002"}},
	{Duplicate, Warning, "The files define an object twice.", nil},

	{HostNotFound, Warning, "No Service or ServiceEntry defines a host.", []string{"IST0101", "IST0174"}},
	{PortNotFound, Warning, "A destination lacks the port that a route or a Service names.", []string{"IST0101"}},
	{SubsetNotFound, Warning, "No DestinationRule defines the subset that a route names.", []string{"IST0101"}},
	{GatewayNotFound, Warning, "A Gateway is missing or invalid.", []string{"IST0101"}},
	{DelegateUnusable, Warning, "A delegate is missing, invalid, hidden or too large, or has hosts.", nil},
	{WorkloadNotFound, Warning, "A Gateway selects no gateway's pod.", []string{"IST0101"}},
	{SecretUnusable, Warning, "A certificate is missing or cannot be read.", []string{"IST0101", "IST0161"}},
	{ProviderNotFound, Warning, "The mesh's settings lack the provider of a CUSTOM policy or of a Telemetry.", nil},
	{KeysUnavailable, Warning, "An issuer's keys cannot be fetched or read.", nil},

	{SelectorUnmatched, Warning, "A selector matches no workload.", []string{"IST0101", "IST0127"}},
	{SubsetEmpty, Warning, "A subset has none of its service's workloads.", []string{"IST0173"}},
	{HostUnmatched, Warning, "A host is not the name of the Service that it seems to mean.", nil},
	{HostNotOnGateway, Warning, "A Gateway does not take a VirtualService that is bound to it.", []string{"IST0132"}},
	{PortNotExposed, Warning, "No Service leads to the port of a Gateway's server.", []string{"IST0162"}},
	{Ineffective, Warning, "A setting has no effect where it stands.", []string{"IST0157", "IST0167"}},

	{RuleShadowed, Warning, "Earlier rules take all that a rule or a match would.", []string{"IST0130", "IST0131"}},
	{RuleNeverMatches, Warning, "No request can match a rule or a value.", []string{"IST0130"}},
	{NoDefaultRoute, Warning, "Requests without some header or parameter get 404.", nil},
	{PortRequired, Warning, "A destination names no port, and lacks the one that is called.", []string{"IST0112"}},
	{DestinationHidden, Warning, "Some who follow a rule cannot see its destination.", nil},
	{PortInAuthority, Warning, "A match or a redirect overlooks the port in the Host header.", nil},
	{PathMangled, Warning, "A rewrite doubles a slash, loses one, or drops the rest of the path.", nil},
	{WeightMisleading, Warning, "A destination does not get the share that its weight suggests.", nil},
	{RoutesBypassed, Info, "A gateway's route passes by the subsets that sidecars route to.", []string{"IST0140"}},

	{HostConflict, Warning, "Another resource for the same host wins.", []string{"IST0109", "IST0177"}},
	{HostTakenOver, Warning, "A VirtualService routes another namespace's Service for everybody.", nil},
	{ServerConflict, Warning, "Another server has the port or the host of a Gateway's.", []string{"IST0145"}},
	{SelectorConflict, Warning, "Another Sidecar, PeerAuthentication or Telemetry wins for the same workloads.", []string{"IST0110", "IST0111", "IST0159", "IST0160"}},
	{ProtocolConflict, Warning, "Services, or listeners, declare different protocols for one port.", []string{"IST0116", "IST0137"}},
	{ProtocolUndeclared, Info, "A port's protocol is left to be found from its traffic.", []string{"IST0118"}},
	{PortCaptured, Warning, "A ServiceEntry takes a TCP port for every address.", []string{"IST0134"}},

	{NoMatchingParent, Warning, "A route's parent is missing, or lacks the listener or the port that it names.", nil},
	{NotAllowedByListeners, Warning, "No listener takes a route of this kind or from this namespace.", nil},
	{NoMatchingListenerHostname, Warning, "A route has no hostname in common with its listeners.", nil},
	{BackendNotFound, Warning, "A route's backend is missing, or lacks the port that it names.", nil},
	{RefNotPermitted, Warning, "No ReferenceGrant allows a reference to another namespace.", nil},
	{InvalidKind, Warning, "A route or a policy names a kind that Clew cannot use there.", nil},
	{UnsupportedValue, Warning, "Clew cannot carry out a rule of a route, or an option of a listener.", nil},
	{UnsupportedProtocol, Warning, "Clew does not serve a listener's protocol.", nil},
	{PortUnavailable, Warning, "A listener's port is the proxy's own.", nil},
	{HostnameConflict, Warning, "Two listeners have the same port and hostname.", nil},
	{InvalidRouteKinds, Warning, "A listener allows a kind of route that does not fit its protocol.", nil},
	{InvalidCertificateRef, Warning, "A listener's certificate is missing or cannot be read.", nil},
	{InvalidClientCertificateRef, Warning, "The certificate that a Gateway shows to backends is missing or cannot be read.", nil},
	{InvalidCACertificateRef, Warning, "An authority's certificate is missing or cannot be read.", nil},
	{InvalidCACertificateKind, Warning, "A Gateway names clients' authorities by a kind that cannot hold any.", nil},
	{UnsupportedAddress, Warning, "Clew has no addresses of the type that a Gateway asks for.", nil},
	{AddressNotUsable, Warning, "A Gateway's address is not that of a Service in its namespace.", nil},
	{NotAllowed, Warning, "A Gateway takes no ListenerSet from this namespace.", nil},
	{ParentNotAccepted, Warning, "A ListenerSet's Gateway is not accepted.", nil},
	{TargetNotFound, Warning, "A policy's target is missing, or lacks the port that it names.", nil},
	{Conflicted, Warning, "An older BackendTLSPolicy has the same target.", nil},

	{TLSMismatch, Warning, "Client and server cannot agree on TLS.", nil},
	{DeniesEveryone, Warning, "A policy shuts every caller out of a workload or a port.", nil},
	{PolicyBypass, Warning, "Another spelling of a request, or plain text, gets round a policy.", nil},
	{NotTargetPort, Warning, "A policy names a Service's port where the workload's is meant.", nil},
	{CallerUnknown, Warning, "A policy names a namespace or an account that no workload has.", []string{"IST0101"}},
	{TokensNotVerified, Warning, "A rule reads a token that no RequestAuthentication verifies.", []string{"IST0149"}},

	{NotInjected, Warning, "A workload does not get the proxy that it seems to expect.", []string{"IST0102", "IST0103", "IST0123", "IST0146", "IST0147"}},
	{AnnotationIgnored, Warning, "An annotation of Istio's is unknown, misplaced or without effect.", []string{"IST0107", "IST0108", "IST0135"}},
	{AnnotationInvalid, Error, "The injector refuses a pod for an annotation's value.", []string{"IST0125"}},
	{ProxyUserTaken, Warning, "An app runs as the proxy's user, whose traffic is not captured.", []string{"IST0144"}},

	{GRPCUnsupported, Warning, "Proxyless gRPC cannot follow a rule or a setting.", nil},
	{GRPCFailsClosed, Warning, "A proxyless gRPC server cannot judge a policy, and refuses more than it says.", nil},
	{GRPCNotPermissive, Warning, "A proxyless gRPC server cannot take both plain text and mutual TLS.", nil},

	{AutoscalerSkewed, Warning, "An autoscaler's metric counts the sidecar with the app.", nil},
	{AutoscalerBlind, Warning, "An autoscaler's metric is unknown, for want of a request.", nil},
	{ExitCodeAmbiguous, Warning, "A rule of a podFailurePolicy takes the sidecar's exit code for the app's.", nil},
}

// Reasons lists those of all findings, related ones together.
func Reasons() []Reason {
	reasons := make([]Reason, len(reasonEntries))
	for i, entry := range reasonEntries {
		reasons[i] = entry.reason
	}
	return reasons
}

func (r Reason) entry() reasonEntry {
	if i := slices.IndexFunc(reasonEntries, func(e reasonEntry) bool { return e.reason == r }); i >= 0 {
		return reasonEntries[i]
	}
	return reasonEntry{}
}

// Summary says in one sentence what the reason is for. It is empty for one that [Reasons] lacks.
func (r Reason) Summary() string { return r.entry().summary }

// Severity returns the usual one. A finding that may well be meant has a lower one.
func (r Reason) Severity() Severity { return r.entry().severity }

// IstioCodes returns the codes, such as IST0101, under which istioctl analyze tells of the same.
func (r Reason) IstioCodes() []string { return slices.Clone(r.entry().istio) }

// IsReference reports whether the reason is about something else that an object names.
func (r Reason) IsReference() bool {
	return slices.Contains([]Reason{SecretUnusable, HostNotFound, PortNotFound, SubsetNotFound, GatewayNotFound, DelegateUnusable, WorkloadNotFound, ProviderNotFound, KeysUnavailable}, r)
}
