package config

import (
	"net/http"
	"slices"
	"strconv"
)

// RetryOn is the list of a retry policy's conditions.
type RetryOn struct {
	// Conditions are Envoy's names. Unknown has those that are not.
	Conditions, Unknown []string
	Statuses            []uint32
}

// ParseRetryOn reads a list with commas between.
func ParseRetryOn(text string) (on RetryOn) {
	known := []string{
		"5xx", "gateway-error", "reset", "reset-before-request", "connect-failure", "envoy-ratelimited", "retriable-4xx", "refused-stream",
		"retriable-status-codes", "retriable-headers", "http3-post-connect-failure",
		"cancelled", "deadline-exceeded", "internal", "resource-exhausted", "unavailable",
	}
	for _, item := range SplitList(text) {
		if status, err := strconv.Atoi(item); err == nil && http.StatusText(status) != "" {
			on.Statuses = append(on.Statuses, uint32(status))
		} else if slices.Contains(known, item) {
			on.Conditions = append(on.Conditions, item)
		} else {
			on.Unknown = append(on.Unknown, item)
		}
	}
	return on
}

// GRPCCode returns the number of a gRPC status such as "UNAVAILABLE".
func GRPCCode(name string) (code uint32, known bool) {
	i := slices.Index([]string{
		"OK", "CANCELLED", "UNKNOWN", "INVALID_ARGUMENT", "DEADLINE_EXCEEDED", "NOT_FOUND", "ALREADY_EXISTS", "PERMISSION_DENIED", "RESOURCE_EXHAUSTED",
		"FAILED_PRECONDITION", "ABORTED", "OUT_OF_RANGE", "UNIMPLEMENTED", "INTERNAL", "UNAVAILABLE", "DATA_LOSS", "UNAUTHENTICATED",
	}, name)
	return uint32(max(i, 0)), i >= 0
}
