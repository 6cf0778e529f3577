// Package hostname compares DNS names that may start with a wildcard.
package hostname

import (
	"iter"
	"strings"
)

// Name is a host name, or "*" followed by the suffix that it stands for. As in Istio, the wildcard
// covers any number of labels.
type Name string

// IsWildcard reports whether n stands for many names.
func (n Name) IsWildcard() bool { return strings.HasPrefix(string(n), "*") }

// Covers reports whether every name that other stands for is also one of n's.
func (n Name) Covers(other Name) bool {
	if !n.IsWildcard() {
		return n == other
	}
	return strings.HasSuffix(strings.TrimPrefix(string(other), "*"), string(n[1:]))
}

// Overlaps reports whether some name belongs to both.
func (n Name) Overlaps(other Name) bool { return n.Covers(other) || other.Covers(n) }

// Parent returns n without its first label. Every name that a wildcard covers lies below its parent.
func (n Name) Parent() Name {
	_, parent, _ := strings.Cut(string(n), ".")
	return Name(parent)
}

// Ancestors yields n's parent, that name's parent and so on, ending with the empty root.
func (n Name) Ancestors() iter.Seq[Name] {
	return func(yield func(Name) bool) {
		for name := n; name != ""; {
			if name = name.Parent(); !yield(name) {
				return
			}
		}
	}
}

// Wildcards yields those that could cover n, the narrowest first.
func (n Name) Wildcards() iter.Seq[Name] {
	return func(yield func(Name) bool) {
		for i := 1; i <= len(n); i++ {
			if !yield("*" + n[i:]) {
				return
			}
		}
	}
}

// Narrower reports whether n is a better match than other for a name that both cover.
func (n Name) Narrower(other Name) bool {
	if n.IsWildcard() != other.IsWildcard() {
		return other.IsWildcard()
	}
	return len(n) > len(other)
}

// OfService returns the full name of a Kubernetes Service.
func OfService(name, namespace, domain string) Name {
	return Name(name + "." + namespace + ".svc." + domain)
}

// Expand returns the full name that a pod in the given namespace means by "name", "name.namespace"
// or "name.namespace.svc". It reports false for anything else.
func Expand(short, namespace, domain string) (Name, bool) {
	switch dots := strings.Count(short, "."); {
	case dots == 0:
		return OfService(short, namespace, domain), true
	case dots == 1:
		return Name(short + ".svc." + domain), true
	case dots == 2 && strings.HasSuffix(short, ".svc"):
		return Name(short + "." + domain), true
	}
	return "", false
}

// SplitAuthority cuts "host:port" in two. The port keeps its colon, and is empty if there is none.
func SplitAuthority(authority string) (host, port string) {
	colon := strings.LastIndexByte(authority, ':')
	if colon < 0 || colon < strings.LastIndexByte(authority, ']') {
		return authority, ""
	}
	return authority[:colon], authority[colon:]
}
