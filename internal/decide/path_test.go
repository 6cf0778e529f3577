package decide

import (
	"slices"
	"strings"
	"testing"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
)

func TestPathsAreNormalisedByLevel(t *testing.T) {
	// What each level makes of a target: NONE, BASE, MERGE_SLASHES and DECODE_SLASHES.
	for _, want := range [][4]string{
		{"/a/../b", "/b", "/b", "/b"},
		{"/a/b/..", "/a/", "/a/", "/a/"},
		{"/../a/.", "/a/", "/a/", "/a/"},
		{"/.well-known/..a", "/.well-known/..a", "/.well-known/..a", "/.well-known/..a"},
		{"//a///b", "//a///b", "/a/b", "/a/b"},
		{"/a//../b", "/a/b", "/a/b", "/a/b"},
		{`/a\b%5Cc%2fd`, "/a/b%5Cc%2fd", "/a/b%5Cc%2fd", "/a/b/c/d"},
		{"/a%2f..%2Fb", "/a%2f..%2Fb", "/a%2f..%2Fb", "/b"},
		{"/%41%7e%20%3f%25", "/A~%20%3f%25", "/A~%20%3f%25", "/A~%20%3f%25"},
		{"/é{%zz%", "/%C3%A9%7B%zz%", "/%C3%A9%7B%zz%", "/%C3%A9%7B%zz%"},
		{"/./?a=/.//%41", "/?a=/.//%41", "/?a=/.//%41", "/?a=/.//%41"},
	} {
		for level, normal := range want {
			if got, ok := normalizeTarget(want[0], planv1.Settings_PathNormalization(level)); !ok || got != normal {
				t.Errorf("%s at level %d is %q, want %q", want[0], level, got, normal)
			}
		}
	}
}

// Each proxy on the way normalises. If that changed a path twice, they would judge different ones.
func FuzzNormalisingTwiceChangesNothingMore(f *testing.F) {
	for _, seed := range []string{"a/../b", "%%32%65%%32%65/", "%2%46", `\.%2e/?#`, "%%30%30", "%0%30", "\x00"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, path string) {
		for level := planv1.Settings_BASE; level <= planv1.Settings_DECODE_SLASHES; level++ {
			once, ok := normalizeTarget("/"+path, level)
			if !ok {
				continue
			}
			if twice, ok := normalizeTarget(once, level); !ok || twice != once {
				t.Errorf("at level %s, %q became %q, then %q", level, path, once, twice)
			}
			normal, _, _ := strings.Cut(once, "?")
			if segments := strings.Split(normal, "/"); segments[0] != "" || slices.Contains(segments, "..") || strings.ContainsAny(normal, `\# `) {
				t.Errorf("at level %s, %q became %q", level, path, once)
			}
		}
	})
}
