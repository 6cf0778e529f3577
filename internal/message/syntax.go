package message

import (
	"math"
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
	// Eight bytes at a time are passed over, for as long as none is below a space or is DEL.
	const ones, tops = 0x0101010101010101, 0x8080808080808080
	for ; len(text) >= 8; text = text[8:] {
		word := uint64(text[0]) | uint64(text[1])<<8 | uint64(text[2])<<16 | uint64(text[3])<<24 |
			uint64(text[4])<<32 | uint64(text[5])<<40 | uint64(text[6])<<48 | uint64(text[7])<<56
		if ((word-' '*ones)|((word^0x7f*ones)-ones))&^word&tops != 0 {
			break
		}
	}
	for i := range len(text) {
		if c := text[i]; c < ' ' && c != '\t' || c == 0x7f {
			return true
		}
	}
	return false
}

// ParseLength reads the value of a Content-Length.
func ParseLength(digits string) (length int64, ok bool) {
	for i := range len(digits) {
		digit := int64(digits[i] - '0')
		if digit > 9 || length >= math.MaxInt64/10 {
			return 0, false
		}
		length = 10*length + digit
	}
	return length, digits != ""
}

// ParseStatus reads a response's three digits.
func ParseStatus(digits string) (status int, ok bool) {
	n, ok := ParseLength(digits)
	return int(n), ok && len(digits) == 3 && n >= http.StatusContinue
}

// HasBody reports whether a response with this status to this method is followed by a body.
func HasBody(method string, status int) bool {
	return method != http.MethodHead && status >= http.StatusOK && status != http.StatusNoContent && status != http.StatusNotModified
}

// IsVouchedFor reports whether apps take a field for a proxy's word. Some merge trailers into the
// header, so no trailer may be one.
func (f Field) IsVouchedFor() bool {
	name := strings.ToLower(f.Name)
	return strings.HasPrefix(name, "x-forwarded-") || strings.HasPrefix(name, InternalPrefix)
}
