package validate

import (
	"math"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/suggest"
)

// form is what a string of Gateway API's, or of an Ingress, must look like.
type form struct {
	limit int
	fits  func(string) bool
	// want completes "must be".
	want    string
	choices []string
}

const unlimited = math.MaxInt

var (
	nameForm      = notEmpty(maxNameLength)
	sectionForm   = form{limit: maxNameLength, fits: isObjectName, want: "lower-case letters, digits, - and ."}
	namespaceForm = form{limit: maxLabelLength, fits: isLowerLabel, want: "lower-case letters, digits and -"}
	groupForm     = form{limit: maxNameLength, fits: isGroup, want: `an API group with no version, or "" for Kubernetes' own`}
	kindForm      = form{limit: maxLabelLength, fits: isKind, want: "a kind, such as Service"}

	exactHostForm = form{limit: maxNameLength, fits: isObjectName, want: "a host name in lower case, with no port and no wildcard"}
	hostForm      = form{limit: maxNameLength, fits: isHostPattern, want: `a host name in lower case, with no port, which may start with "*."`}

	headerNameForm = form{limit: 256, fits: isToken, want: "a name that HTTP allows for a header"}
	durationForm   = form{limit: unlimited, fits: matches(`^(\d{1,5}(h|m|s|ms)){1,4}$`), want: "a duration such as 5s or 1m30s, in whole h, m, s or ms of at most 5 digits"}
	scopeForm      = oneOf("All", "None")
)

func anyText(limit int) form { return form{limit: limit, fits: func(string) bool { return true }} }

func notEmpty(limit int) form {
	return form{limit: limit, fits: func(text string) bool { return text != "" }}
}

func oneOf(choices ...string) form {
	return form{limit: unlimited, fits: func(text string) bool { return slices.Contains(choices, text) }, want: "one of " + strings.Join(choices, ", "), choices: choices}
}

// matches compiles its pattern on first use, so that a mesh without these kinds pays nothing.
func matches(pattern string) func(string) bool {
	compiled := sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
	return func(text string) bool { return compiled().MatchString(text) }
}

func isLowerLabel(name string) bool { return isLabel(name) && isObjectName(name) }

func isGroup(name string) bool { return name == "" || isObjectName(name) }

func isKind(name string) bool { return isLabel(name) && name[0] > '9' }

func isHostPattern(name string) bool { return isObjectName(strings.TrimPrefix(name, "*.")) }

func isToken(name string) bool { return madeOf(name, "!#$%&'*+-.^_`|~") }

// isDomainPath reports whether text is the likes of example.com/controller.
func isDomainPath(text string) bool {
	domain, path, _ := strings.Cut(text, "/")
	return isObjectName(domain) && madeOf(path, "/-._~%!$&'()*+,;=:")
}

// isQualifiedName reports whether text is the likes of name or example.com/name.
func isQualifiedName(text string) bool {
	if prefix, name, prefixed := strings.Cut(text, "/"); prefixed {
		return len(prefix) < maxNameLength && isObjectName(prefix) && len(name) <= maxLabelLength && isWord(name, "-_.")
	}
	return len(text) <= maxLabelLength && isWord(text, "-_.")
}

// text judges a string that is written, and reports whether it has the form.
func (s *server) text(text string, f form, path config.Path) bool {
	before := len(s.flaws)
	if s.maxLength(text, f.limit, path); len(s.flaws) > before {
		return false
	}
	switch {
	case f.fits(text):
		return true
	case text == "":
		s.fail(path, "must not be empty")
	default:
		s.fail(path, "%.100q must be %s%s", text, f.want, suggest.Hint(text, f.choices))
	}
	return false
}

// required takes a string that must be written, even if its form lets it be empty.
func required[S ~string](s *server, text S, f form, path config.Path) bool {
	return (text != "" || s.present(path)) && s.text(string(text), f, path)
}

// optional takes a string that is nil where it is not written.
func optional[S ~string](s *server, text *S, f form, path config.Path) bool {
	return text == nil || s.text(string(*text), f, path)
}

// omissible takes a string that is empty where it is not written.
func omissible[S ~string](s *server, text S, f form, path config.Path) bool {
	return text == "" && !s.Has(path) || s.text(string(text), f, path)
}

// set takes a list of strings that must differ.
func set[S ~string](s *server, limit int, items []S, f form, path config.Path) {
	s.atMost(limit, len(items), path)
	var seen distinct[S]
	for i, item := range items {
		if s.text(string(item), f, path.Index(i)) {
			s.require(seen.add(item), path.Index(i), "%.100q is listed twice", item)
		}
	}
}

// or returns what p points to, or the default that the CRD would fill in.
func or[T any](p *T, fallback T) T {
	if p == nil {
		return fallback
	}
	return *p
}
