package validate

import (
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	telemetry "istio.io/api/telemetry/v1alpha1"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/expression"
)

// telemetrySupport has what metrics, logs and traces share.
var telemetrySupport = support{
	fields: map[protoreflect.Name]string{
		"Telemetry":   "selector targetRef targetRefs",
		"ProviderRef": "name",
		"MeshConfig":  "defaultProviders",
	},
	values: unsupportedExpression,
}

func unsupportedExpression(message proto.Message, path config.Path) []config.Flaw {
	var text, consequence string
	switch m := message.(type) {
	case *telemetry.AccessLogging_Filter:
		text, path, consequence = m.Expression, path.Field("expression"), "everything is logged"
	case *telemetry.MetricsOverrides_TagOverride:
		if m.Operation == telemetry.MetricsOverrides_TagOverride_REMOVE {
			return nil
		}
		text, path, consequence = m.Value, path.Field("value"), "the tag's value is unknown"
	default:
		return nil
	}
	if _, err := expression.Compile(text); err != nil {
		return []config.Flaw{unsupported(path, err.Error(), consequence)}
	}
	return nil
}
