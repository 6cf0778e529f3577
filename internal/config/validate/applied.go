package validate

import "github.com/clewmesh/clew/internal/config"

// Manifest is what only a reader knows of an object of Gateway API's, or of an Ingress.
type Manifest struct {
	// Version is that of its apiVersion, such as "v1alpha2".
	Version string
	// Stored is set if an API server has taken it. That server's CRDs may be older or newer than Clew, so
	// the object is held only to the rules that all releases have, which are those that compiling relies on.
	Stored bool
	// Has reports whether a field is written. In a Go value, an empty one may look the same as none.
	Has func(config.Path) bool
}

// Applied returns the reasons for which an API server would refuse an object of Gateway API's, with
// the CRDs of either channel of v1.6.3, or an Ingress or an IngressClass.
func Applied(object config.Object, manifest Manifest) []config.Flaw {
	s := server{checker: checker{meta: object.Metadata()}, Manifest: manifest}
	s.name()
	s.objectLabels()
	s.objectAnnotations()
	if s.Has(config.Spec) {
		s.spec(object)
	} else {
		s.requireOfNew(false, config.Spec, "is required")
	}
	if s.needsExperimental && !s.Stored {
		s.flaws = append(s.flaws, s.experimental.flaws...)
	}
	return s.sorted()
}

// server judges one object as an API server does.
type server struct {
	checker
	Manifest
	// experimental has what only the CRDs of the experimental channel refuse. That counts if
	// needsExperimental says that those of the standard channel cannot take the object either.
	experimental      checker
	needsExperimental bool
}

func (s *server) spec(object config.Object) {
	if s.Version == "v1alpha2" || s.Version == "v1alpha3" {
		s.needsExperimental = true
	}
	switch o := object.(type) {
	case *config.GatewayClass:
		s.gatewayClass(o.Spec)
	case *config.APIGateway:
		s.apiGateway(o.Spec)
	case *config.ListenerSet:
		s.listenerSet(o.Spec)
	case *config.HTTPRoute:
		s.httpRouteSpec(o.Spec)
	case *config.GRPCRoute:
		s.grpcRoute(o.Spec)
	case *config.TLSRoute:
		s.tlsRoute(o.Spec)
	case *config.TCPRoute:
		s.tcpRoute(o.Spec)
	case *config.ReferenceGrant:
		s.referenceGrant(o.Spec)
	case *config.BackendTLSPolicy:
		s.backendTLSPolicy(o.Spec)
	case *config.Ingress:
		s.ingress(o.Spec)
	case *config.IngressClass:
		s.ingressClass(o.Spec)
	}
}

func (s *server) present(path config.Path) bool { return s.require(s.Has(path), path, "is required") }

// requireOfNew is require for a rule that some release lacks, and that a stored object may thus break.
func (s *server) requireOfNew(ok bool, path config.Path, format string, args ...any) {
	s.require(ok || s.Stored, path, format, args...)
}

// atMost bounds a list or a map. Releases keep raising these limits.
func (s *server) atMost(limit, count int, path config.Path) {
	if !s.Stored {
		s.maxEntries(count, limit, path)
	}
}

// oneUpTo bounds a list that is required, and must not be empty.
func (s *server) oneUpTo(limit, count int, path config.Path) {
	if count == 0 && s.present(path) {
		s.fail(path, "must not be empty")
	}
	s.atMost(limit, count, path)
}

// between takes a number that may be absent.
func between[N ~int | ~int32](s *server, number *N, least, most N, path config.Path) {
	if number != nil && (*number < least || *number > most) {
		s.fail(path, "%d is not between %d and %d", *number, least, most)
	}
}

// belongsTo takes a field that must be set exactly where a sibling, such as type, has one value.
func (s *server) belongsTo(condition string, holds, isSet bool, path config.Path) {
	if holds && !isSet {
		s.fail(path, "is required where %s", condition)
	} else if isSet && !holds {
		s.fail(path, "can be set only where %s", condition)
	}
}
