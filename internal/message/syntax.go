package message

import (
	"net/http"
	"strings"
)

// LongestMethod is above the length of any registered one.
const LongestMethod = 32

// IsMethod reports whether a method is a token in capitals. Apps disagree on what any other means.
func IsMethod(method string) bool {
	for i := range len(method) {
		if c := method[i]; (c < 'A' || c > 'Z') && c != '-' && c != '_' {
			return false
		}
	}
	return method != "" && len(method) <= LongestMethod
}

// TrimSpace takes off the spaces and tabs that are no part of a field's value.
func TrimSpace(text string) string {
	for text != "" && (text[0] == ' ' || text[0] == '\t') {
		text = text[1:]
	}
	for text != "" && (text[len(text)-1] == ' ' || text[len(text)-1] == '\t') {
		text = text[:len(text)-1]
	}
	return text
}

// HasControl reports whether text holds a control character other than a tab.
func HasControl(text string) bool {
	for i := range len(text) {
		if c := text[i]; c < ' ' && c != '\t' || c == 0x7f {
			return true
		}
	}
	return false
}

// HasBody reports whether a response with this status to this method is followed by a body.
func HasBody(method string, status int) bool {
	return method != http.MethodHead && status >= http.StatusOK && status != http.StatusNoContent && status != http.StatusNotModified
}

// IsVouchedFor reports whether apps take a field for a proxy's word. Some merge trailers into the
// header, so no trailer may be one.
func (f Field) IsVouchedFor() bool {
	name := strings.ToLower(f.Name)
	return strings.HasPrefix(name, "x-forwarded-") || strings.HasPrefix(name, "x-envoy-")
}
