// Package planpart makes the parts of a plan that are the same whichever API has asked for them.
package planpart

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"google.golang.org/protobuf/types/known/durationpb"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/format"
	"github.com/clewmesh/clew/internal/message"
	"github.com/clewmesh/clew/internal/plan"
)

// Origin returns the id of a field of an object, or with no field, of the whole.
func Origin(ref config.Ref, field config.Path) *planv1.Origin {
	return &planv1.Origin{Kind: string(ref.Kind), Namespace: ref.Namespace, Name: ref.Name, Field: string(field)}
}

// Share turns a percentage into millionths.
func Share(percent float64) uint32 {
	return uint32(math.Round(min(max(percent, 0), 100) * plan.Million / 100))
}

// Header returns one that a rule sets or adds, whose value may have operators.
func Header(name, value string) *planv1.Header {
	parts, _ := format.Header(value) // one that cannot be read is sent as it stands
	if parts == nil {
		value = strings.ReplaceAll(value, "%%", "%")
	}
	return &planv1.Header{Name: name, Value: message.TrimSpace(value), Parts: parts}
}

// Unforgeable has edits first remove each header that they set from the client's handshake. A value that
// comes to nothing leaves a header alone, and a client without a certificate could otherwise bring its own.
func Unforgeable(edits *planv1.HeaderEdits) *planv1.HeaderEdits {
	for _, header := range edits.Set {
		if slices.ContainsFunc(header.Parts, func(part *planv1.ValuePart) bool { return part.Kind >= planv1.ValuePart_SNI }) {
			edits.Remove = append(edits.Remove, header.Name)
		}
	}
	return edits
}

// RateLimit returns the limit that annotations set, or nil.
func RateLimit(owner config.Ref, annotations map[string]string) (*planv1.RateLimit, error) {
	text, found := annotations[config.RateLimitAnnotation]
	if !found {
		return nil, nil
	}
	limit, err := config.ParseRateLimit(text)
	if err != nil {
		return nil, fmt.Errorf("sets no limit: %w", err)
	}
	out := &planv1.RateLimit{Origin: Origin(owner, config.RateLimitPath()), Requests: limit.Requests, Period: durationpb.New(limit.Period), Burst: limit.Burst}
	if limit.ByCaller {
		out.Key = &planv1.RateLimit_ByCaller{ByCaller: true}
	} else if limit.ByHeader != "" {
		out.Key = &planv1.RateLimit_ByHeader{ByHeader: limit.ByHeader}
	}
	return out, nil
}
