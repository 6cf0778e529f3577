package decide

import (
	"net/url"
	"slices"
	"strings"
	"time"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/message"
)

// tokenFailure is why a request's end user is refused.
type tokenFailure struct {
	refusal Refusal
	rule    *planv1.Origin
}

// challenge returns the header that tells the client what kind of credential is wanted.
func (f *tokenFailure) challenge(r *message.Request) message.Header {
	realm := strings.NewReplacer(`"`, "%22", `\`, "%5C").Replace(r.Scheme + "://" + r.Authority + r.Path())
	value := `Bearer realm="` + realm + `"`
	if f.refusal != tokenMissing {
		value += `, error="invalid_token"`
	}
	return message.Header{{Name: "www-authenticate", Value: value}}
}

// dropClaimHeaders removes the headers that an app trusts to come from a verified token.
func (e *Engine) dropClaimHeaders(r *message.Request) {
	for _, rule := range e.own.tokens {
		if rule.PayloadHeader != "" {
			r.Header.Delete(rule.PayloadHeader)
		}
		for _, output := range rule.ClaimHeaders {
			r.Header.Delete(output.Header)
		}
	}
}

// acceptance is a token, and the rule that has verified it.
type acceptance struct {
	rule  *tokenRule
	token *verifiedToken
}

// authenticate sets the request's token. A request passes if it carries none, or if some rule accepts
// all that it finds. The first such rule names the end user.
func (e *Engine) authenticate(hop *Hop, r *message.Request, now time.Time, trace *Trace) *tokenFailure {
	var known message.Token
	if r.Token != nil {
		known.Supposed = r.Token.Supposed
		r.Token = &message.Token{Supposed: known.Supposed}
	}
	if len(e.own.tokens) == 0 {
		if known.Supposed != nil {
			trace.Add(nil, "no RequestAuthentication applies here, so the token is not read and gives no claims")
		}
		return nil
	}
	e.dropClaimHeaders(r) // once more, for those that an authorizer has set
	if p := trace.probe(); p != nil {
		p.askTokens(e.own.tokens, r)
	}
	if isCORSPreflight(r) {
		trace.Add(e.own.tokens[0].Origin, "a CORS preflight has no token verified, and is judged with no claims")
		return nil
	}

	var accepted []acceptance
	var failure *tokenFailure
	for _, rule := range e.own.tokens {
		token, refusal := rule.examine(r, known.Supposed, now, trace)
		switch {
		case token != nil:
			accepted = append(accepted, acceptance{rule, token})
		case rule.Required:
			trace.Add(rule.Origin, "refused: %s requires a token that it accepts", rule)
			return &tokenFailure{refusal, rule.Origin}
		case refusal != tokenMissing && (failure == nil || failure.refusal == unknownIssuer):
			failure = &tokenFailure{refusal, rule.Origin}
		}
	}
	switch {
	case len(accepted) == 0 && failure != nil:
		trace.Add(failure.rule, "refused: the request has a token, and no rule accepts it")
		return failure
	case len(accepted) == 0:
		trace.Add(e.own.tokens[0].Origin, "the request has no token, which only an AuthorizationPolicy can hold against it")
		return nil
	}
	for _, a := range accepted {
		if !a.rule.Forward && !hop.keepsTokens {
			a.rule.removeTokens(r)
			known.Supposed = nil
		}
	}
	for _, a := range slices.Backward(accepted) {
		for _, field := range a.token.headers {
			r.Header.Set(field.Name, field.Value)
		}
	}
	r.Token = &message.Token{Claims: accepted[0].token.claims, Supposed: known.Supposed}
	return nil
}

// find returns the tokens in the places where the rule looks.
func (t *tokenRule) find(r *message.Request) (tokens []string) {
	for _, header := range t.Headers {
		for value := range r.Header.Values(header.Name) {
			tokens = appendPrefixed(tokens, value, header.Prefix)
		}
	}
	_, query, _ := strings.Cut(r.Target, "?")
	for pair := range strings.SplitSeq(query, "&") {
		if t.inQuery(pair) {
			_, value, _ := strings.Cut(pair, "=")
			tokens = append(tokens, unescaped(value))
		}
	}
	for name, value := range r.Header.Cookies() {
		if slices.Contains(t.Cookies, name) {
			tokens = append(tokens, value)
		}
	}
	return tokens
}

// appendPrefixed adds what follows each prefix in a value, which may be a list such as `a=b, jwt="TOKEN"`.
func appendPrefixed(tokens []string, value, prefix string) []string {
	if prefix == "" {
		return append(tokens, value)
	}
	for _, rest, found := strings.Cut(value, prefix); found; _, rest, found = strings.Cut(rest, prefix) {
		rest = strings.TrimLeft(rest, `"=: `)
		end := strings.IndexAny(rest, `",;`)
		if end < 0 {
			end = len(rest)
		}
		tokens, rest = append(tokens, rest[:end]), rest[end:]
	}
	return tokens
}

func (t *tokenRule) inQuery(pair string) bool {
	name, _, _ := strings.Cut(pair, "=")
	return slices.Contains(t.Query, unescaped(name))
}

func unescaped(text string) string {
	if plain, err := url.QueryUnescape(text); err == nil {
		return plain
	}
	return text
}

// removeTokens takes out the headers and parameters that held tokens. Cookies stay, as in Envoy.
func (t *tokenRule) removeTokens(r *message.Request) {
	for _, header := range t.Headers {
		r.Header = slices.DeleteFunc(r.Header, func(f message.Field) bool { return f.Is(header.Name) && strings.Contains(f.Value, header.Prefix) })
	}
	path, query, found := strings.Cut(r.Target, "?")
	if !found {
		return
	}
	if kept := slices.DeleteFunc(strings.Split(query, "&"), t.inQuery); len(kept) > 0 {
		path += "?" + strings.Join(kept, "&")
	}
	r.Target = path
}
