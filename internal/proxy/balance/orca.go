package balance

import (
	"encoding/base64"
	"encoding/json"
	"math"
	"strconv"
	"strings"
	"unicode"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/clewmesh/clew/internal/message"
)

const maxReportLength = 4 << 10

// report is an ORCA load report, by names such as "cpu_utilization" and "named_metrics.queue". It has
// only values that are positive and finite.
type report map[string]float64

func (r report) set(name string, value float64) {
	if value > 0 && !math.IsInf(value, 0) {
		r[name] = value
	}
}

// parseReport returns what it can read of the report in a response's header.
func parseReport(header message.Header) report {
	format := "BIN"
	text, found := header.Get("endpoint-load-metrics-bin")
	if !found {
		text, found = header.Get("endpoint-load-metrics")
		format, text, _ = strings.Cut(text, " ")
	}
	if !found || len(text) > maxReportLength {
		return nil
	}
	r := report{}
	switch format {
	case "TEXT":
		r.readText(text)
	case "JSON":
		r.readJSON(text)
	case "BIN":
		if encoded, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(text, "=")); err == nil {
			r.readProtobuf(encoded)
		}
	}
	return r
}

func (r report) readText(text string) {
	for pair := range strings.SplitSeq(text, ",") {
		name, digits, _ := strings.Cut(pair, "=")
		if value, err := strconv.ParseFloat(strings.TrimSpace(digits), 64); err == nil {
			r.set(strings.TrimSpace(name), value)
		}
	}
}

func (r report) readJSON(text string) {
	var fields map[string]json.RawMessage
	if json.Unmarshal([]byte(text), &fields) != nil {
		return
	}
	for name, raw := range fields {
		var (
			value   float64
			entries map[string]float64
		)
		if json.Unmarshal(raw, &value) == nil {
			r.set(snakeCase(name), value)
		} else if json.Unmarshal(raw, &entries) == nil {
			for key, value := range entries {
				r.set(snakeCase(name)+"."+key, value)
			}
		}
	}
}

func snakeCase(name string) string {
	var out strings.Builder
	for _, letter := range name {
		if unicode.IsUpper(letter) {
			out.WriteByte('_')
		}
		out.WriteRune(unicode.ToLower(letter))
	}
	return out.String()
}

// reportFields names those of xds.data.orca.v3.OrcaLoadReport, each a double or a map to doubles.
var reportFields = map[protowire.Number]string{
	1: "cpu_utilization", 2: "mem_utilization", 4: "request_cost", 5: "utilization",
	6: "rps_fractional", 7: "eps", 8: "named_metrics", 9: "application_utilization",
}

func (r report) readProtobuf(encoded []byte) {
	eachField(encoded, func(number protowire.Number, value float64, entry []byte) {
		name, known := reportFields[number]
		eachField(entry, func(_ protowire.Number, entryValue float64, key []byte) {
			if key != nil {
				name += "." + string(key)
			} else {
				value = entryValue
			}
		})
		if known {
			r.set(name, value)
		}
	})
}

// eachField visits the doubles and the strings or messages of a protobuf, up to the first fault.
func eachField(encoded []byte, visit func(protowire.Number, float64, []byte)) {
	for len(encoded) > 0 {
		number, kind, length := protowire.ConsumeField(encoded)
		if length < 0 {
			return
		}
		_, _, tagLength := protowire.ConsumeTag(encoded)
		switch value := encoded[tagLength:length]; kind {
		case protowire.Fixed64Type:
			bits, _ := protowire.ConsumeFixed64(value)
			visit(number, math.Float64frombits(bits), nil)
		case protowire.BytesType:
			content, _ := protowire.ConsumeBytes(value)
			visit(number, 0, content)
		default:
		}
		encoded = encoded[length:]
	}
}
