package otlp

import (
	"time"

	statuspb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
)

// Rejections reads the partial_success of a collector's response. What cannot be read rejects nothing.
func Rejections(response []byte) (count uint64, why string) {
	const partialSuccess, rejected, errorMessage = 1, 1, 2
	partial, _ := protowire.ConsumeBytes(find(response, partialSuccess, protowire.BytesType))
	count, _ = protowire.ConsumeVarint(find(partial, rejected, protowire.VarintType))
	why, _ = protowire.ConsumeString(find(partial, errorMessage, protowire.BytesType))
	return uint64(max(int64(count), 0)), why
}

// RetryDelay reads the google.rpc.RetryInfo among the details of a google.rpc.Status, if there is one.
func RetryDelay(status []byte) (delay time.Duration, found bool) {
	const retryDelay = 1
	var decoded statuspb.Status
	if proto.Unmarshal(status, &decoded) != nil {
		return 0, false
	}
	for _, detail := range decoded.Details {
		if detail.MessageName() == "google.rpc.RetryInfo" {
			var duration durationpb.Duration
			encoded, _ := protowire.ConsumeBytes(find(detail.Value, retryDelay, protowire.BytesType))
			err := proto.Unmarshal(encoded, &duration)
			return duration.AsDuration(), err == nil
		}
	}
	return 0, false
}

// find returns the encoded value of a message's field, or nil.
func find(message []byte, field protowire.Number, kind protowire.Type) (value []byte) {
	for len(message) > 0 {
		number, found, length := protowire.ConsumeField(message)
		if length < 0 {
			return nil
		}
		if _, _, tag := protowire.ConsumeTag(message); number == field && found == kind {
			value = message[tag:length]
		}
		message = message[length:]
	}
	return value
}
