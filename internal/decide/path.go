package decide

import (
	"strings"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/message"
)

// normalize puts the request's path in the one form that policy, routing and the app all see, and
// drops any fragment. It reports false, with the refusal, for a path that has no such form.
func (e *Engine) normalize(r *message.Request, trace *Trace) (Refusal, bool) {
	if r.Method == "CONNECT" {
		return Refusal{}, true
	}
	if !strings.HasPrefix(r.Target, "/") {
		trace.Add(nil, "no route takes a target that does not start with /")
		return noRoute, false
	}
	target, ok := normalizeTarget(r.Target, e.Workload().Settings.GetPathNormalization())
	if !ok {
		trace.Add(nil, "the path holds %%00, which is always refused")
		return badPath, false
	}
	if trace != nil && target != r.Target {
		trace.Add(nil, "the path %s is normalised to %s", r.Target, target)
	}
	r.Target = target
	return Refusal{}, true
}

// normalizeTarget follows Envoy. Doing it twice changes nothing more, so every hop sees one path.
func normalizeTarget(target string, level planv1.Settings_PathNormalization) (string, bool) {
	if isUsual(target) {
		return target, true
	}
	target, _, _ = strings.Cut(target, "#")
	path, _, _ := strings.Cut(target, "?")
	query := target[len(path):]
	if strings.Contains(path, "%00") || strings.IndexByte(path, 0) >= 0 {
		return "", false
	}
	if level == planv1.Settings_NONE {
		return target, true
	}
	path = resolveDots(normalizeEscapes(path, level >= planv1.Settings_DECODE_SLASHES))
	for level >= planv1.Settings_MERGE_SLASHES && strings.Contains(path, "//") {
		path = strings.ReplaceAll(path, "//", "/")
	}
	return path + query, true
}

// plainInPath has the characters that no level changes, but for a dot or a slash after a slash.
var plainInPath = func() (plain [256]bool) {
	for i := range plain {
		plain[i] = !needsEscape(byte(i)) && !strings.ContainsRune(`%\?#`, rune(i))
	}
	return plain
}()

// isUsual reports whether a target is normal at every level.
func isUsual(target string) bool {
	for i, last := 0, byte(0); i < len(target); i++ {
		c := target[i]
		if !plainInPath[c] || last == '/' && (c == '.' || c == '/') {
			return c == '?' && strings.IndexByte(target[i:], '#') < 0
		}
		last = c
	}
	return true
}

func needsEscape(c byte) bool {
	switch c {
	case '"', '<', '>', '^', '`', '{', '|', '}':
		return true
	}
	return c <= ' ' || c >= 0x7f
}

func isUnreserved(c byte) bool {
	return 'a' <= c|0x20 && c|0x20 <= 'z' || '0' <= c && c <= '9' || c == '-' || c == '.' || c == '_' || c == '~'
}

const hexDigits = "0123456789ABCDEFabcdef"

// unescape returns the first character of text, and how many bytes stand for it.
func unescape(text string) (c byte, size int) {
	if len(text) >= 3 && text[0] == '%' {
		high, low := hexValue(text[1]), hexValue(text[2])
		if high >= 0 && low >= 0 {
			return byte(high<<4 | low), 3
		}
	}
	return text[0], 1
}

func hexValue(c byte) int {
	value := strings.IndexByte(hexDigits, c)
	if value > 15 {
		value -= 6
	}
	return value
}

func normalizeEscapes(path string, decodeSlashes bool) string {
	out := make([]byte, 0, len(path))
	for path != "" {
		c, size := unescape(path)
		switch {
		case (c == '/' || c == '\\') && (size == 1 || decodeSlashes):
			out = append(out, '/')
		case isUnreserved(c):
			out = append(out, c)
		case size == 1 && (needsEscape(c) || c == '%' && startsWithHexPair(path[1:])):
			// A stray % must not become an escape through what is decoded behind it, as in %%32%65.
			out = append(out, '%', hexDigits[c>>4], hexDigits[c&15])
		default:
			out = append(out, path[:size]...)
		}
		path = path[size:]
	}
	return string(out)
}

func startsWithHexPair(text string) bool {
	for range 2 {
		if text == "" {
			return false
		}
		c, size := unescape(text)
		if text = text[size:]; hexValue(c) < 0 {
			return false
		}
	}
	return true
}

// resolveDots removes the segments "." and "..", as in RFC 3986, section 5.2.4.
func resolveDots(path string) string {
	segments := strings.Split(path[1:], "/")
	kept := make([]string, 0, len(segments))
	for i, segment := range segments {
		if segment != "." && segment != ".." {
			kept = append(kept, segment)
			continue
		}
		if segment == ".." && len(kept) > 0 {
			kept = kept[:len(kept)-1]
		}
		if i == len(segments)-1 {
			kept = append(kept, "")
		}
	}
	return "/" + strings.Join(kept, "/")
}
