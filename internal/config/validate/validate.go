// Package validate finds what is wrong with an object, looking at that object alone.
package validate

import (
	"fmt"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/clewmesh/clew/internal/config"
)

const (
	maxRegexLength = 1024
	// maxRegexSteps is for all of an object's expressions. A repeat such as {1000} is written out, so a
	// short one can take megabytes in the control plane and in a gateway that others share.
	maxRegexSteps = 500_000
	maxPort       = 65535
)

// Flaws returns the reasons for which a cluster with Istio would refuse the object.
func Flaws(object config.Object) []config.Flaw {
	meta := object.Metadata()
	if len(meta.Flaws) > 0 {
		// What could not be read is missing from the spec, and would be reported again as that.
		return meta.Flaws
	}
	var c checker
	if meta.Kind != config.KindMeshConfig {
		c.require(len(validation.IsDNS1123Subdomain(meta.Name)) == 0, "metadata.name", "%q must be lower-case letters, digits, - and .", meta.Name)
		c.require(meta.Namespace == "" || isLabel(meta.Namespace), "metadata.namespace", "%q must be lower-case letters, digits and -", meta.Namespace)
	}
	switch o := object.(type) {
	case *config.AuthorizationPolicy:
		c.authorizationPolicy(o.Spec)
	case *config.DestinationRule:
		c.destinationRule(o.Spec)
	case *config.Gateway:
		c.gateway(o.Spec)
	case *config.PeerAuthentication:
		c.peerAuthentication(o.Spec)
	case *config.RequestAuthentication:
		c.requestAuthentication(o.Spec)
	case *config.Service:
		for i, port := range o.Spec.Ports {
			c.port(port.Number, config.Path("spec.ports").Index(i))
			c.optionalPort(uint32(port.Target.IntVal), config.Path("spec.ports").Index(i))
		}
	case *config.ServiceEntry:
		c.serviceEntry(o.Spec)
	case *config.Sidecar:
		c.sidecar(o.Spec)
	case *config.VirtualService:
		c.virtualService(o.Spec)
	case *config.Workload:
		account := o.Spec.ServiceAccount
		c.require(len(validation.IsDNS1123Subdomain(account)) == 0, config.Spec, "%q is not the name of a service account", account)
	case *config.WorkloadEntry:
		c.workloadEntry(o.Spec, config.Spec)
	}
	// Maps are walked in no order.
	slices.SortStableFunc(c.flaws, func(a, b config.Flaw) int { return strings.Compare(string(a.Field), string(b.Field)) })
	return c.flaws
}

type checker struct {
	flaws      []config.Flaw
	regexSteps int
}

// require records a flaw unless ok, and returns ok.
func (c *checker) require(ok bool, path config.Path, format string, args ...any) bool {
	if !ok {
		c.flaws = append(c.flaws, config.Flaw{Field: path, Message: fmt.Sprintf(format, args...)})
	}
	return ok
}

func (c *checker) port(port uint32, path config.Path) {
	c.require(port > 0 && port <= maxPort, path, "port %d is not between 1 and %d", port, maxPort)
}

func (c *checker) optionalPort(port uint32, path config.Path) {
	if port != 0 {
		c.port(port, path)
	}
}

func (c *checker) subnets(subnets []string, path config.Path) {
	for i, subnet := range subnets {
		_, err := config.ParseSubnet(subnet)
		c.require(err == nil, path.Index(i), "%q is neither an IP address nor a range such as 10.0.0.0/8", subnet)
	}
}

func (c *checker) regex(pattern string, path config.Path) {
	if !c.require(pattern != "", path, "must not be empty") ||
		!c.require(len(pattern) <= maxRegexLength, path, "is longer than the limit of %d characters", maxRegexLength) {
		return
	}
	parsed, err := syntax.Parse(pattern, syntax.Perl)
	if !c.require(err == nil, path, "%v", err) || c.regexSteps > maxRegexSteps {
		return
	}
	program, err := syntax.Compile(parsed.Simplify())
	if c.require(err == nil, path, "%v", err) {
		c.regexSteps += len(program.Inst)
		c.require(c.regexSteps <= maxRegexSteps, path, "takes this object's regular expressions over the limit of %d steps; shorten repeats such as {1000}", maxRegexSteps)
	}
}

var hostPattern = regexp.MustCompile(`^(\*|(\*[-.]?)?([a-zA-Z0-9]([-a-zA-Z0-9]{0,61}[a-zA-Z0-9])?\.)*[a-zA-Z0-9]([-a-zA-Z0-9]{0,61}[a-zA-Z0-9])?\.?)$`)

// host takes a DNS name, which may start with a wildcard, or an IP address.
func (c *checker) host(host string, path config.Path) {
	if c.require(host != "", path, "is required") {
		_, err := config.ParseSubnet(host)
		isAddress := err == nil && !strings.Contains(host, "/")
		c.require(isAddress || len(host) <= 255 && hostPattern.MatchString(host), path, "%q is not a host name", host)
	}
}

func (c *checker) selector(labels map[string]string, path config.Path) {
	for key, value := range labels {
		c.require(key != "" && !strings.Contains(key+value, "*"), path.Field(key), "a selector takes neither wildcards nor empty keys")
	}
}

func (c *checker) exportTo(namespaces []string, allowNone bool) {
	for i, namespace := range namespaces {
		path, alone := config.Path("spec.exportTo").Index(i), namespace == "*" || allowNone && namespace == "~"
		c.require(alone || namespace == "." || isLabel(namespace), path, `%q is not "*", "." or a namespace`, namespace)
		c.require(!alone || len(namespaces) == 1, path, "%q cannot be listed with anything else", namespace)
	}
}

func isLabel(name string) bool { return len(validation.IsDNS1123Label(strings.ToLower(name))) == 0 }
