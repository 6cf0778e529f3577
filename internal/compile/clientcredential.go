package compile

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"strings"

	networking "istio.io/api/networking/v1alpha3"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/compile/gatewayapi"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/hostname"
	"github.com/clewmesh/clew/internal/memo"
	"github.com/clewmesh/clew/internal/plan"
	"github.com/clewmesh/clew/internal/trust"
)

// caSuffix ends the name of a Secret that holds the roots for the one without it.
const caSuffix = "-cacert"

func startsOwnTLS(settings *networking.ClientTLSSettings) bool {
	return settings.GetMode() == networking.ClientTLSSettings_SIMPLE || settings.GetMode() == networking.ClientTLSSettings_MUTUAL
}

// credentialFiles returns the paths that some settings have the proxy read, or nil.
func credentialFiles(in *networking.ClientTLSSettings) *planv1.ClientCredential {
	files := &planv1.ClientCredential{}
	if in.Mode == networking.ClientTLSSettings_MUTUAL {
		files.Certificate, files.Key = []byte(in.ClientCertificate), []byte(in.PrivateKey)
	}
	if !in.InsecureSkipVerify.GetValue() {
		if files.Revoked = []byte(in.CaCrl); in.CaCertificates != "system" {
			files.Roots = []byte(in.CaCertificates)
		}
	}
	if len(files.Certificate)+len(files.Roots)+len(files.Revoked) == 0 {
		return nil
	}
	return files
}

// clientSecrets names the Secrets from which a caller takes its key, and its roots. Either may be "".
type clientSecrets struct{ own, roots string }

func secretsOf(in *networking.ClientTLSSettings) (secrets clientSecrets) {
	if in.GetMode() == networking.ClientTLSSettings_MUTUAL {
		secrets.own = in.CredentialName
	}
	if !startsOwnTLS(in) || in.InsecureSkipVerify.GetValue() {
		return secrets
	}
	if secrets.roots = in.CaCertCredentialName; secrets.roots == "" && in.CredentialName != "" {
		secrets.roots = in.CredentialName + caSuffix
	}
	return secrets
}

// key is what shared layers know the credential by, or "" for none.
func (s clientSecrets) key() string {
	if s == (clientSecrets{}) {
		return ""
	}
	return s.own + " " + s.roots
}

// clientCredentials reads the Secrets that a workload may use as a caller, from its own namespace and no other.
func (c *Compiler) clientCredentials(r *memo.Reader, w *config.Workload) (credentials map[string]*planv1.ClientCredential, findings []config.Finding) {
	credentials = map[string]*planv1.ClientCredential{}
	for _, rule := range c.rulesWithSecrets(r, w) {
		for _, settings := range rule.everyTLS() {
			secrets := secretsOf(settings.value)
			key := secrets.key()
			if key == "" {
				continue
			}
			if credentials[key] == nil {
				credentials[key] = c.readClientSecrets(r, w.Namespace, secrets)
			}
			if problem := credentials[key].Unavailable; problem != "" {
				field := "credentialName"
				if settings.value.CredentialName == "" {
					field = "caCertCredentialName"
				}
				findings = append(findings, config.Finding{
					Severity: config.Warning, Reason: config.SecretUnusable, Object: settings.owner, Field: settings.path.Field(field),
					Message: problem + "; nothing is sent to this destination",
				})
			}
		}
	}
	return credentials, findings
}

// rulesWithSecrets returns the rules whose Secrets a workload is given. For a sidecar, they are those
// that select it. For a gateway, they are also all that apply to the destinations of its routes.
func (c *Compiler) rulesWithSecrets(r *memo.Reader, w *config.Workload) (rules []mergedRule) {
	for _, selecting := range c.index.selectiveRules.selecting(r, w.Namespace, w.Spec.Labels) {
		host := config.FullHost(selecting.Spec.Host, w.Namespace)
		for _, rule := range mergeDestinationRules(c.index.destinationRules.Get(r, serviceKey{w.Namespace, host})) {
			if rule.selector != nil && plan.Selects(rule.selector.MatchLabels, w.Spec.Labels) {
				rules = append(rules, rule)
			}
		}
	}
	if w.Spec.Proxy != config.GatewayProxy {
		return rules
	}
	var hosts []hostname.Name
	for _, gateway := range c.index.gateways.selecting(r, "", w.Spec.Labels) {
		for _, vs := range visibleTo(c.index.boundToGateway.Get(r, gateway.Namespace+"/"+gateway.Name), c.routeVisibility(r, w.Namespace)) {
			hosts = append(hosts, c.routes.Get(r, vs).destinations()...)
		}
	}
	for _, s := range c.listeners(r, w) {
		for _, host := range s.listener.Hosts {
			hosts = append(hosts, routes{http: host.Rules}.destinations()...)
		}
		for _, stream := range filter(s.listener.Streams, func(stream gatewayapi.Stream) bool { return stream.Route.Rule != nil }) {
			hosts = append(hosts, routes{tcp: []*planv1.StreamRule{stream.Route.Rule}}.destinations()...)
		}
	}
	reached := func(host hostname.Name) []service {
		return c.reachable(r, scoped[hostname.Name]{scope{namespace: w.Namespace}, host})
	}
	for _, host := range sortedSet(hosts) {
		definitions := reached(host)
		if len(definitions) > 0 && definitions[0].alias() != "" {
			definitions = reached(definitions[0].alias())
		}
		if len(definitions) > 0 {
			rules = append(rules, filter(c.destinationRules(r, w.Namespace, definitions[0]), func(m mergedRule) bool { return m.selector == nil })...)
		}
	}
	return rules
}

// everyTLS returns each place in a rule that can have TLS settings.
func (m mergedRule) everyTLS() (all []tlsSettings) {
	policies := []trafficPolicy{m.policy}
	for _, subset := range m.subsets {
		policies = append(policies, trafficPolicy{subset.value.TrafficPolicy, subset.owner, subset.path.Field("trafficPolicy")})
	}
	for _, policy := range policies {
		all = append(all, tlsSettings{policy.value.GetTls(), policy.owner, policy.path.Field("tls")})
		for i, entry := range policy.value.GetPortLevelSettings() {
			all = append(all, tlsSettings{entry.Tls, policy.owner, policy.path.Field("portLevelSettings").Index(i).Field("tls")})
		}
	}
	return all
}

func (c *Compiler) readClientSecrets(r *memo.Reader, namespace string, names clientSecrets) *planv1.ClientCredential {
	ref := func(name string) config.Ref {
		return config.Ref{Kind: config.KindSecret, Namespace: namespace, Name: name}
	}
	find := func(name string) *config.Secret { return lookup[*config.Secret](r, c.index, ref(name)) }
	unavailable := func(name, format string, args ...any) *planv1.ClientCredential {
		return &planv1.ClientCredential{Unavailable: ref(name).String() + " " + fmt.Sprintf(format, args...)}
	}
	out := &planv1.ClientCredential{}
	if names.own != "" {
		secret := find(names.own)
		if secret == nil {
			return unavailable(names.own, "is missing")
		}
		out.Certificate, out.Key = secret.Spec.Certificate, secret.Spec.Key
		if _, err := tls.X509KeyPair(out.Certificate, out.Key); err != nil {
			return unavailable(names.own, "cannot be used: %s", strings.TrimPrefix(err.Error(), "tls: "))
		}
	}
	if names.roots != "" {
		plain := strings.TrimSuffix(names.roots, caSuffix)
		secret := cmp.Or(find(names.roots), find(plain))
		if secret == nil {
			return unavailable(plain, "is missing")
		}
		out.Roots, out.Revoked = secret.Spec.Roots, secret.Spec.Revoked
		if _, err := trust.ParseRoots(out.Roots); err != nil {
			return unavailable(secret.Name, "cannot be used: ca.crt %v", err)
		}
		if _, err := trust.ParseRevocations(out.Revoked); err != nil {
			return unavailable(secret.Name, "cannot be used: ca.crl %v", err)
		}
	}
	return out
}
