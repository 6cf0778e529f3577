package message

import (
	"strconv"
	"strings"
	"testing"
)

func TestAControlCharacterIsFoundWhereverItStands(t *testing.T) {
	for _, filler := range []string{"a", " ", "\t", "\x80", "\xff", "~"} {
		for c := range 256 {
			for at := range 19 {
				text := strings.Repeat(filler, at) + string([]byte{byte(c)}) + strings.Repeat(filler, 18-at)
				if want := c < ' ' && c != '\t' || c == 0x7f; HasControl(text) != want {
					t.Fatalf("for %q, want %v", text, want)
				}
			}
		}
	}
}

func TestNamesAreTheSameOnlyButForTheCaseOfLetters(t *testing.T) {
	for a := range rune(128) {
		for b := range rune(128) {
			if got := (Field{Name: "x" + string(a)}).Is("X" + string(b)); got != strings.EqualFold(string(a), string(b)) {
				t.Errorf("%q and %q: %v", a, b, got)
			}
		}
	}
}

func TestALengthIsDigitsAlone(t *testing.T) {
	for _, text := range []string{"", "0", "007", "1024", "+1", "-1", "1 ", "1_0", "0x1", "1e3", "/", ":", "999999999999999999", "9223372036854775808", "18446744073709551617"} {
		want, err := strconv.ParseUint(text, 10, 63)
		if got, ok := ParseLength(text); ok != (err == nil) || ok && got != int64(want) {
			t.Errorf("%q is %d, %v", text, got, ok)
		}
	}
}
