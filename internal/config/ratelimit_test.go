package config

import (
	"fmt"
	"strings"
	"testing"
)

func TestReadingARateLimit(t *testing.T) {
	for text, want := range map[string]string{
		"100/s":                            "{100 100 1s false }",
		" 600/m , burst=5,by=header:X-Key": "{600 5 1m0s false x-key}",
		"1/h, by=caller":                   "{1 1 1h0m0s true }",
		"":                                 "must start with a rate",
		"100":                              "not a rate such as",
		"0/s":                              "from 1 to 1000000",
		"1/s, burst=-1":                    "from 1 to 1000000",
		"1/s, by=header:":                  "none of burst=N",
		"1/s, by=caller, by=header:a":      "only one thing",
	} {
		limit, err := ParseRateLimit(text)
		if got := fmt.Sprint(limit); err == nil && got != want || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %s, %v; want %s", text, got, err, want)
		}
	}
}

func FuzzARateLimitThatIsReadCanBeKept(f *testing.F) {
	f.Add("600/m, burst=5, by=header:x-key")
	f.Fuzz(func(t *testing.T, text string) {
		limit, err := ParseRateLimit(text)
		if err == nil && (min(limit.Requests, limit.Burst) == 0 || max(limit.Requests, limit.Burst) > MaxRateLimit || limit.Period <= 0 || limit.ByCaller && limit.ByHeader != "") {
			t.Errorf("%q gave %+v", text, limit)
		}
	})
}
