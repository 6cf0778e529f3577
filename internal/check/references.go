package check

import (
	"fmt"
	"slices"
	"strings"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/suggest"
)

// adopt takes findings that the compiler has made.
func (c *checker) adopt(findings []config.Finding) {
	for _, f := range findings {
		if f.Mend == "" {
			f.Mend = usualMend(f.Reason)
		}
		switch namesSecret := f.Reason == config.SecretUnusable && strings.Contains(strings.ToLower(string(f.Field)), "credentialname"); {
		case f.Reason == config.Unsupported && c.IsForeign(f.Object):
		case namesSecret && c.cluster.IsObserved():
			// A cluster's Secrets are not read.
		case namesSecret && !c.inventory.has(config.KindSecret):
			// What follows from a missing Secret may not be so in the cluster.
			f.Message, _, _ = strings.Cut(f.Message, ";")
			c.absent("Secrets", f)
		default:
			c.findings = append(c.findings, f)
		}
	}
}

func usualMend(reason config.Reason) string {
	switch reason {
	case config.SecretUnusable:
		return "put a Secret with tls.crt and tls.key, or ca.crt for roots, in the namespace of the proxy's pods"
	case config.ProviderNotFound:
		return "name one of the extensionProviders in the mesh's settings, whose service exists"
	default:
		return ""
	}
}

func (c *checker) checkReferences() {
	var refs []config.Ref
	for _, vs := range accepted[*config.VirtualService](c) {
		refs = append(refs, vs.Ref)
	}
	for _, rule := range accepted[*config.DestinationRule](c) {
		refs = append(refs, rule.Ref)
	}
	for _, gateway := range accepted[*config.Gateway](c) {
		refs = append(refs, gateway.Ref)
	}
	for _, t := range accepted[*config.Telemetry](c) {
		refs = append(refs, t.Ref)
	}
	others := slices.DeleteFunc(slices.Clone(c.valid), func(o config.Object) bool {
		return !o.Metadata().Kind.IsGatewayAPIOrIngress() && !o.Metadata().Kind.Guards()
	})
	slices.SortFunc(others, config.OldestFirst)
	for _, object := range others {
		refs = append(refs, object.Metadata().Ref)
	}
	for _, ref := range append(refs, config.MeshRef()) {
		for _, reference := range c.References(ref) {
			if reference.Missing != (config.Ref{}) {
				c.tellOfMissing(reference.Finding, reference.Missing)
				continue
			}
			f := reference.Finding
			name, namespace, isService := splitServiceHost(reference.Undefined)
			switch {
			case c.told[topic{place{f.Object, f.Field}, f.Reason}]:
				continue // with its cause
			case c.cluster.IsObserved():
			case f.Reason == config.GatewayNotFound && !c.inventory.has(config.KindGateway):
				c.absent("Gateways", f)
				continue
			case f.Reason == config.ProviderNotFound && c.Mesh() == nil:
				c.absent("mesh settings", f)
				continue
			case len(c.inventory.services) == 0 && (isService || reference.Undefined.IsWildcard()):
				c.absent("Services", f)
				continue
			case isService && c.inventory.services[namespace] == nil:
				c.absent("Services in the namespace "+namespace, f)
				continue
			}
			if meant, ok := suggest.Closest(name, c.inventory.services[namespace]); ok && isService {
				f.Mend = fmt.Sprintf("did you mean the Service %q?", meant)
			}
			c.findings = append(c.findings, f)
		}
	}
}

// tellOfMissing takes a finding of which all that is wrong is that an object is not there.
func (c *checker) tellOfMissing(f config.Finding, missing config.Ref) {
	switch lacking := c.inventory.lacking(missing); {
	case c.cluster.Given[missing] != nil:
		c.report(place{f.Object, f.Field}, leftOut(f.Reason, missing, missing.String()))
	case c.cluster.IsObserved() && (missing.Kind == config.KindSecret || !c.inventory.has(missing.Kind) && missing.Kind == config.KindNamespace):
		// A cluster's Secrets are not read, and its Namespaces only by those who may.
	case !c.cluster.IsObserved() && lacking != "":
		c.absent(lacking, f)
	default:
		if meant, ok := suggest.Closest(missing.Name, c.inventory.services[missing.Namespace]); ok && missing.Kind == config.KindService {
			f.Mend = fmt.Sprintf("did you mean the Service %q?", meant)
		}
		c.findings = append(c.findings, f)
	}
}

// leftOut is for what seems to be missing, and is only invalid.
func leftOut(reason config.Reason, ref config.Ref, what string) problem {
	return problemf(reason, "%s is left out, since it is invalid", what).mendf("correct its errors").see(place{object: ref}.related("this is invalid"))
}
