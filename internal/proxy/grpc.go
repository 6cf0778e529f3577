package proxy

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"google.golang.org/grpc/codes"

	"github.com/clewmesh/clew/internal/message"
)

const (
	grpcType = "application/grpc"
	// maxGRPCMessage keeps a status well within the 8 KiB of metadata that clients take by default.
	maxGRPCMessage = 4 << 10
)

// isGRPC is false for gRPC-Web, whose clients read HTTP's own statuses.
func isGRPC(r *message.Request) bool {
	contentType, _ := r.Header.Get("content-type")
	rest, found := strings.CutPrefix(contentType, grpcType)
	return found && (rest == "" || rest[0] == '+' || rest[0] == ';')
}

// asGRPC returns a response of the proxy's own as a status with no messages, its body as the text.
func asGRPC(response *message.Response) *message.Response {
	header := response.Header
	header.Delete("content-length")
	header.Set("content-type", grpcType)
	if _, found := header.Get(message.GRPCStatusHeader); !found {
		header.Add(message.GRPCStatusHeader, strconv.Itoa(int(message.GRPCCode(response.Status))))
	}
	if _, found := header.Get("grpc-message"); !found && response.Body != nil {
		header.Add("grpc-message", grpcMessage(response.Body))
	}
	return &message.Response{Status: http.StatusOK, Header: header}
}

// grpcMessage returns the start of a body, percent-encoded.
func grpcMessage(body message.Body) string {
	var text []byte
	for piece, err := body.Next(); err == nil; piece, err = body.Next() {
		for _, c := range piece {
			switch {
			case len(text) >= maxGRPCMessage:
				return message.TrimSpace(string(text))
			case c < ' ' || c > '~' || c == '%':
				text = fmt.Appendf(text, "%%%02X", c)
			default:
				text = append(text, c)
			}
		}
	}
	return message.TrimSpace(string(text))
}

// healthStatus takes a gRPC failure in the head for the status that Envoy does.
func healthStatus(response *message.Response) int {
	code, found := response.Header.GRPCStatus()
	if response.Status != http.StatusOK || !found {
		return response.Status
	}
	switch code {
	case codes.Unknown, codes.Internal, codes.DataLoss:
		return http.StatusInternalServerError
	case codes.DeadlineExceeded:
		return http.StatusGatewayTimeout
	case codes.Unimplemented:
		return http.StatusNotImplemented
	case codes.Unavailable:
		return http.StatusServiceUnavailable
	default:
		return http.StatusOK
	}
}
