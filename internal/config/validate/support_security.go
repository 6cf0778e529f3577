package validate

import (
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	security "istio.io/api/security/v1beta1"

	"github.com/clewmesh/clew/internal/config"
)

var securitySupport = support{
	fields: map[protoreflect.Name]string{
		"PeerAuthentication":    "selector mtls portLevelMtls",
		"MutualTLS":             "mode",
		"RequestAuthentication": "selector targetRef targetRefs jwtRules",
		"JWTRule": "issuer audiences jwksUri jwks fromHeaders fromParams fromCookies forwardOriginalToken " +
			"outputPayloadToHeader outputClaimToHeaders timeout spaceDelimitedClaims presence",
		"JWTHeader":           "name prefix",
		"ClaimToHeader":       "header claim",
		"AuthorizationPolicy": "selector targetRef targetRefs rules action provider",
		"Rule":                "from to when",
		"From":                "source",
		"To":                  "operation",
		"Condition":           "key values notValues",
		"Operation":           "hosts notHosts ports notPorts methods notMethods paths notPaths",
		"Source": "principals notPrincipals namespaces notNamespaces serviceAccounts notServiceAccounts " +
			"ipBlocks notIpBlocks remoteIpBlocks notRemoteIpBlocks trustDomains notTrustDomains requestPrincipals notRequestPrincipals",

		"MeshConfig": "extensionProviders",
		// Both the mesh's and a policy's message have this name.
		"ExtensionProvider": "name envoyExtAuthzHttp envoyExtAuthzGrpc",
		"EnvoyExternalAuthorizationHttpProvider": "service port timeout pathPrefix failOpen clearRouteCache statusOnError " +
			"includeHeadersInCheck includeRequestHeadersInCheck includeAdditionalHeadersInCheck includeRequestBodyInCheck " +
			"headersToUpstreamOnAllow headersToDownstreamOnDeny headersToDownstreamOnAllow",
		"EnvoyExternalAuthorizationGrpcProvider": "service port timeout failOpen clearRouteCache statusOnError includeRequestBodyInCheck",
		"EnvoyExternalAuthorizationRequestBody":  "maxRequestBytes allowPartialMessage packAsBytes",
	},
	values: unsupportedKeys,
}

func unsupportedKeys(message proto.Message, path config.Path) []config.Flaw {
	if condition, ok := message.(*security.Condition); ok {
		if clauses := config.WhenClauses(condition, path); len(clauses) > 0 && clauses[0].Attribute == config.EnvoyMetadata {
			return []config.Flaw{unsupported(path.Field("key"), "this key", "it holds in a rule that refuses, and fails in one that admits")}
		}
	}
	return nil
}
