package export

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"google.golang.org/grpc/codes"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/message"
	"github.com/clewmesh/clew/internal/proxy/telemetry/otlp"
)

// Reply is a collector's response.
type Reply struct {
	Status          int
	Header, Trailer message.Header
	// Body may be cut short.
	Body []byte
}

// failure returns why the collector has taken nothing, or nil.
func (r *Reply) failure(protocol planv1.Collector_Protocol) error {
	if r.Status < http.StatusOK || r.Status >= http.StatusMultipleChoices {
		return fmt.Errorf("it answered with status %d", r.Status)
	}
	if protocol != planv1.Collector_OTLP_GRPC {
		return nil
	}
	switch status := r.field(message.GRPCStatusHeader); status {
	case "0":
		return nil
	case "":
		return errors.New("its answer is not gRPC")
	default:
		return fmt.Errorf("it answered with gRPC status %.10q: %.200q", status, r.field("grpc-message"))
	}
}

func (r *Reply) field(name string) string {
	inTrailer, _ := r.Trailer.Get(name)
	inHeader, _ := r.Header.Get(name)
	return cmp.Or(inTrailer, inHeader)
}

// rejected returns how many items a collector has refused of those in a batch that it has taken, and why.
func (r *Reply) rejected(protocol planv1.Collector_Protocol, sent uint64) (uint64, error) {
	var response []byte
	switch {
	case protocol == planv1.Collector_OTLP_GRPC && len(r.Body) > grpcPrefix && r.Body[0] == 0:
		response = r.Body[grpcPrefix:]
	case protocol == planv1.Collector_OTLP_HTTP && r.field("content-type") == "application/x-protobuf":
		response = r.Body
	}
	if count, why := otlp.Rejections(response); count > 0 {
		return min(count, sent), fmt.Errorf("it has rejected %d of %d: %.200q", count, sent, why)
	}
	return 0, nil
}

// retryable reports whether OTLP has a batch sent again after this failure, and how long the collector
// has asked to be left alone.
func (r *Reply) retryable(protocol planv1.Collector_Protocol) (again bool, wait time.Duration) {
	switch r.Status {
	case http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return true, retryAfter(r.field("retry-after"))
	}
	code, err := strconv.ParseUint(r.field(message.GRPCStatusHeader), 10, 32)
	if protocol != planv1.Collector_OTLP_GRPC || err != nil {
		return false, 0
	}
	details, _ := base64.RawStdEncoding.DecodeString(strings.TrimRight(r.field("grpc-status-details-bin"), "=")) // then they name no delay
	wait, named := otlp.RetryDelay(details)
	switch codes.Code(code) {
	case codes.Canceled, codes.DeadlineExceeded, codes.Aborted, codes.OutOfRange, codes.Unavailable, codes.DataLoss:
		return true, wait
	case codes.ResourceExhausted: // without a delay, it may mean that the batch is too large
		return named, wait
	default:
		return false, 0
	}
}

// retryAfter reads seconds or a date, and returns 0 for anything else.
func retryAfter(text string) time.Duration {
	if seconds, err := strconv.ParseUint(text, 10, 32); err == nil {
		return time.Duration(seconds) * time.Second
	}
	if date, err := http.ParseTime(text); err == nil {
		return time.Until(date)
	}
	return 0
}
