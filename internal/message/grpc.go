package message

import (
	"net/http"

	"google.golang.org/grpc/codes"
)

// GRPCCode returns what a gRPC client makes of an HTTP status that comes without a status of gRPC's own.
func GRPCCode(status int) codes.Code {
	switch status {
	case http.StatusBadRequest:
		return codes.Internal
	case http.StatusUnauthorized:
		return codes.Unauthenticated
	case http.StatusForbidden:
		return codes.PermissionDenied
	case http.StatusNotFound:
		return codes.Unimplemented
	case http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return codes.Unavailable
	}
	return codes.Unknown
}

// GRPCStatusHeader holds the status of a call, in its trailer or, where it has failed at once, in its head.
const GRPCStatusHeader = "grpc-status"

// GRPCStatus returns the status that a header holds, if it holds one that gRPC knows.
func (h Header) GRPCStatus() (_ codes.Code, found bool) {
	text, _ := h.Get(GRPCStatusHeader)
	return ParseGRPCStatus(text)
}

// ParseGRPCStatus reads the value of [GRPCStatusHeader], and reports whether gRPC knows it.
func ParseGRPCStatus(text string) (_ codes.Code, known bool) {
	code, ok := ParseLength(text)
	return codes.Code(code), ok && code <= int64(codes.Unauthenticated)
}
