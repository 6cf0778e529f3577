package compile

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	meshv1 "istio.io/api/mesh/v1alpha1"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/hostname"
	"github.com/clewmesh/clew/internal/memo"
	"github.com/clewmesh/clew/internal/suggest"
)

const defaultAuthorizerTimeout = 600 * time.Second

// provider is what both kinds have.
type provider interface {
	GetService() string
	GetPort() uint32
	GetTimeout() *durationpb.Duration
	GetFailOpen() bool
	GetStatusOnError() string
	GetIncludeRequestBodyInCheck() *meshv1.MeshConfig_ExtensionProvider_EnvoyExternalAuthorizationRequestBody
}

func providerFinding(policy config.Ref, problem string) config.Finding {
	return config.Finding{
		Severity: config.Warning, Reason: config.ProviderNotFound, Object: policy, Field: "spec.provider.name",
		Message: problem + "; what the policy matches is refused",
	}
}

// compileAuthorizer returns the mesh's provider of that name, or why a policy cannot use it.
func (c *Compiler) compileAuthorizer(r *memo.Reader, name string) (*planv1.Authorizer, error) {
	providers := c.index.mesh(r).GetExtensionProviders()
	var names []string
	for _, p := range providers {
		names = append(names, p.GetName())
	}
	i := slices.Index(names, name)
	switch {
	case i < 0:
		return nil, fmt.Errorf("the mesh's extensionProviders have no provider %q%s", name, suggest.Hint(name, names))
	case slices.Contains(names[i+1:], name):
		return nil, fmt.Errorf("the mesh's extensionProviders have the provider %q twice", name)
	}
	out := &planv1.Authorizer{Origin: origin(config.MeshRef(), config.Path("extensionProviders").Index(i)), Name: name}
	var err error
	if overHTTP := providers[i].GetEnvoyExtAuthzHttp(); overHTTP != nil {
		out.Http, err = httpCheck(overHTTP)
		err = cmp.Or(err, c.fillAuthorizer(r, out, overHTTP))
	} else if overGRPC := providers[i].GetEnvoyExtAuthzGrpc(); overGRPC != nil {
		err = c.fillAuthorizer(r, out, overGRPC)
	} else {
		err = errors.New("it is neither envoyExtAuthzHttp nor envoyExtAuthzGrpc")
	}
	if err != nil {
		return nil, fmt.Errorf("the provider %q cannot be used: %w", name, err)
	}
	return out, nil
}

func (c *Compiler) fillAuthorizer(r *memo.Reader, out *planv1.Authorizer, p provider) error {
	host, err := c.findCallee(r, p.GetService(), p.GetPort())
	if err != nil {
		return err
	}
	status, err := strconv.ParseUint(cmp.Or(p.GetStatusOnError(), "403"), 10, 16)
	body := p.GetIncludeRequestBodyInCheck()
	switch {
	case err != nil || status < http.StatusOK || http.StatusText(int(status)) == "":
		return fmt.Errorf("statusOnError %q is not an HTTP status", p.GetStatusOnError())
	case body != nil && body.MaxRequestBytes == 0:
		return errors.New("includeRequestBodyInCheck needs maxRequestBytes")
	case body != nil:
		out.Body = &planv1.CheckedBody{MaxBytes: body.MaxRequestBytes, AllowPartial: body.AllowPartialMessage, AsBytes: body.PackAsBytes}
	}
	out.Host, out.Port, out.FailOpen, out.StatusOnError = string(host), p.GetPort(), p.GetFailOpen(), uint32(status)
	out.Timeout = durationpb.New(timeoutOr(p.GetTimeout(), defaultAuthorizerTimeout))
	return nil
}

func httpCheck(p *meshv1.MeshConfig_ExtensionProvider_EnvoyExternalAuthorizationHttpProvider) (*planv1.HTTPCheck, error) {
	var err error
	names := func(patterns ...string) (matches []*planv1.StringMatch) {
		for _, pattern := range patterns {
			if pattern == "*" {
				err = errors.New(`a list of headers takes "x-*" or "*-id", but not "*" alone`)
			}
			match := edgeWildcard(pattern)
			match.IgnoreCase = true
			matches = append(matches, match)
		}
		return matches
	}
	included := p.IncludeRequestHeadersInCheck
	if len(included) == 0 {
		included = p.IncludeHeadersInCheck //nolint:staticcheck // deprecated, and still in use
	}
	check := &planv1.HTTPCheck{
		PathPrefix:      p.PathPrefix,
		Added:           p.IncludeAdditionalHeadersInCheck,
		ToAuthorizer:    append(names(included...), names("authorization")...),
		ToAppOnAllow:    names(p.HeadersToUpstreamOnAllow...),
		ToClientOnAllow: names(p.HeadersToDownstreamOnAllow...),
		ToClientOnDeny:  []*planv1.StringMatch{{Kind: planv1.StringMatch_PRESENT}},
	}
	if len(p.HeadersToDownstreamOnDeny) > 0 {
		check.ToClientOnDeny = append(names(p.HeadersToDownstreamOnDeny...), names("www-authenticate", "location")...)
	}
	if p.PathPrefix != "" && (p.PathPrefix[0] != '/' || strings.ContainsFunc(p.PathPrefix, func(r rune) bool { return r <= ' ' || r == 0x7f })) {
		return nil, fmt.Errorf("pathPrefix %q must start with /, and hold no spaces", p.PathPrefix)
	}
	for name, value := range check.Added {
		if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return nil, errors.New("includeAdditionalHeadersInCheck holds something that is not a header")
		}
	}
	return check, err
}

// connectAuthorizer returns a CUSTOM policy as one workload gets it.
func (c *Compiler) connectAuthorizer(r *memo.Reader, w *config.Workload, workload *planv1.Workload, policy *planv1.Policy) *planv1.Policy {
	layer, err := c.connectCallee(r, w, workload, hostname.Name(policy.Authorizer.Host))
	switch {
	case err != nil:
		policy = proto.CloneOf(policy)
		policy.FailsClosed = fmt.Sprintf("the provider %q cannot be reached: %v", policy.Authorizer.Name, err)
		policy.Action, policy.Authorizer = planv1.Policy_DENY, nil
	case layer != "":
		policy = proto.CloneOf(policy)
		policy.Authorizer.Layer = layer
	}
	return policy
}
