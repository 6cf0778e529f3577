package validate

import (
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	typev1beta1 "istio.io/api/type/v1beta1"

	"github.com/clewmesh/clew/internal/config"
)

var targetSupport = support{
	fields:       map[protoreflect.Name]string{"PolicyTargetReference": "group kind name"},
	consequences: map[string]string{"PolicyTargetReference.namespace": "it is refused, as in Istio"},
	values:       unsupportedTarget,
}

func unsupportedTarget(message proto.Message, path config.Path) []config.Flaw {
	if target, ok := message.(*typev1beta1.PolicyTargetReference); ok && target.Kind != string(config.KindGateway) {
		return []config.Flaw{unsupported(path.Field("kind"), "a target of the kind "+target.Kind, "the policy does not apply to it")}
	}
	return nil
}
