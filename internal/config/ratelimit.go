package config

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"
)

// RateLimitAnnotation sets a [RateLimit], on a pod or on a VirtualService.
const RateLimitAnnotation = "clew/rate-limit"

// MaxRateLimit bounds the requests of a period, and a burst.
const MaxRateLimit = 1_000_000

// RateLimit is written as "100/s", and may go on as in "600/m, burst=50, by=header:x-api-key".
type RateLimit struct {
	Requests, Burst uint32
	Period          time.Duration
	// ByCaller and ByHeader give each caller, or each value of a header, a limit of its own.
	ByCaller bool
	ByHeader string
}

// RateLimitPath returns the place of the annotation in an object's metadata.
func RateLimitPath() Path { return Path("metadata.annotations").Field(RateLimitAnnotation) }

// ParseRateLimit reads the annotation's value.
func ParseRateLimit(text string) (limit RateLimit, err error) {
	parts := SplitList(text)
	if len(parts) == 0 {
		return limit, errors.New("it must start with a rate such as 100/s")
	}
	requests, unit, _ := strings.Cut(parts[0], "/")
	if limit.Period = map[string]time.Duration{"s": time.Second, "m": time.Minute, "h": time.Hour}[unit]; limit.Period == 0 {
		return limit, fmt.Errorf("%q is not a rate such as 100/s, 600/m or 1000/h", parts[0])
	}
	if limit.Requests, err = parseCount(requests); err != nil {
		return limit, err
	}
	limit.Burst = limit.Requests
	for _, part := range parts[1:] {
		burst, isBurst := strings.CutPrefix(part, "burst=")
		header, isHeader := strings.CutPrefix(part, "by=header:")
		switch keyed := limit.ByCaller || limit.ByHeader != ""; {
		case isBurst:
			limit.Burst, err = parseCount(burst)
		case keyed && strings.HasPrefix(part, "by="):
			err = errors.New("it can go by only one thing")
		case part == "by=caller":
			limit.ByCaller = true
		case isHeader && httpguts.ValidHeaderFieldName(header):
			limit.ByHeader = strings.ToLower(header)
		default:
			err = fmt.Errorf("%q is none of burst=N, by=caller and by=header:NAME", part)
		}
		if err != nil {
			return limit, err
		}
	}
	return limit, nil
}

func parseCount(text string) (uint32, error) {
	count, err := strconv.ParseUint(text, 10, 32)
	if err != nil || count == 0 || count > MaxRateLimit {
		return 0, fmt.Errorf("%q is not a whole number from 1 to %d", text, MaxRateLimit)
	}
	return uint32(count), nil
}
