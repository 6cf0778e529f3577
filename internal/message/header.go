// Package message is HTTP as the request pipeline sees it, whichever version carries it.
package message

import (
	"iter"
	"slices"
	"strings"
)

// Names that several parts of the mesh must agree on.
const (
	RequestIDHeader  = "x-request-id"
	ClientCertHeader = "x-forwarded-client-cert"
	// InternalPrefix begins those by which proxies speak to each other and to apps.
	InternalPrefix = "x-envoy-"
)

// Field is one header or trailer, as it was sent.
type Field struct {
	Name, Value string
}

// Is reports whether the field has the given name, in any case.
func (f Field) Is(name string) bool {
	return len(f.Name) == len(name) && sameName(f.Name, name)
}

// sameName takes two of one length. Names are ASCII, and those of one length often share their beginning.
func sameName(a, b string) bool {
	if a == b {
		return true
	}
	for i := len(a) - 1; i >= 0; i-- {
		if x, y := a[i], b[i]; x != y && (x^y != 0x20 || x|0x20 < 'a' || x|0x20 > 'z') {
			return false
		}
	}
	return true
}

// Header keeps the order, case and repeats of a message's fields.
type Header []Field

// Values yields the value of each field with the given name.
func (h Header) Values(name string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, field := range h {
			if field.Is(name) && !yield(field.Value) {
				return
			}
		}
	}
}

// Get returns the values of the fields with the given name, joined by commas.
func (h Header) Get(name string) (value string, found bool) {
	for i := range h {
		field := &h[i]
		if !field.Is(name) {
			continue
		}
		if found {
			return strings.Join(append([]string{value}, slices.Collect(h[i:].Values(name))...), ","), true
		}
		value, found = field.Value, true
	}
	return value, found
}

// Cookies yields the name and the value of each cookie that a request has a value for.
func (h Header) Cookies() iter.Seq2[string, string] {
	return func(yield func(name, value string) bool) {
		for line := range h.Values("cookie") {
			for pair := range strings.SplitSeq(line, ";") {
				if name, value, _ := strings.Cut(strings.TrimSpace(pair), "="); value != "" && !yield(name, strings.Trim(value, `"`)) {
					return
				}
			}
		}
	}
}

// Add appends a field.
func (h *Header) Add(name, value string) { *h = append(*h, Field{name, value}) }

// Set leaves one field with the given name.
func (h *Header) Set(name, value string) {
	h.Delete(name)
	h.Add(name, value)
}

// Delete removes every field with the given name.
func (h *Header) Delete(name string) {
	for i := range *h {
		if (*h)[i].Is(name) {
			*h = slices.DeleteFunc(*h, func(f Field) bool { return f.Is(name) })
			return
		}
	}
}

// Lists reports whether a header that is a comma-separated list holds token, in any case.
func (h Header) Lists(name, token string) bool {
	for value := range h.Values(name) {
		for item := range strings.SplitSeq(value, ",") {
			if strings.EqualFold(strings.Trim(item, " \t"), token) {
				return true
			}
		}
	}
	return false
}

// UpgradeOf returns the protocol that an HTTP/1.1 header asks to switch to, or "". Offers of h2c and
// of TLS are passed over, as a server may: they would carry requests past every policy.
func UpgradeOf(h Header) string {
	protocol, _ := h.Get("upgrade")
	if lower := strings.ToLower(protocol); lower == "h2c" || strings.HasPrefix(lower, "tls/") || !h.Lists("connection", "upgrade") {
		return ""
	}
	return protocol
}
