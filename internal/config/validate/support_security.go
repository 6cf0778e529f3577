package validate

import (
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	security "istio.io/api/security/v1beta1"

	"github.com/clewmesh/clew/internal/config"
)

const noVerifiedToken = "no request has a verified token"

var securitySupport = support{
	fields: map[protoreflect.Name]string{
		"PeerAuthentication":    "selector mtls portLevelMtls",
		"MutualTLS":             "mode",
		"RequestAuthentication": "selector",
		"AuthorizationPolicy":   "selector rules action",
		"Rule":                  "from to when",
		"From":                  "source",
		"To":                    "operation",
		"Condition":             "key values notValues",
		"Operation":             "hosts notHosts ports notPorts methods notMethods paths notPaths",
		"Source": "principals notPrincipals namespaces notNamespaces serviceAccounts notServiceAccounts " +
			"ipBlocks notIpBlocks remoteIpBlocks notRemoteIpBlocks trustDomains notTrustDomains",
	},
	consequences: map[string]string{
		"RequestAuthentication.jwtRules": "requests that carry a token are refused",
		"Source.requestPrincipals":       noVerifiedToken,
		"Source.notRequestPrincipals":    noVerifiedToken,
		"AuthorizationPolicy.provider":   "requests that the policy matches are refused",
	},
	values: unsupportedKeys,
}

func unsupportedKeys(message proto.Message, path config.Path) (flaws []config.Flaw) {
	condition, ok := message.(*security.Condition)
	if !ok {
		return nil
	}
	switch clauses := config.WhenClauses(condition, path); {
	case len(clauses) == 0:
	case clauses[0].Attribute == config.TokenClaim:
		flaws = append(flaws, unsupported(path.Field("key"), "this key", noVerifiedToken))
	case clauses[0].Attribute == config.EnvoyMetadata:
		flaws = append(flaws, unsupported(path.Field("key"), "this key", "it holds in a rule that refuses, and fails in one that admits"))
	}
	return flaws
}
