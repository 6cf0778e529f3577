package validate

import (
	"google.golang.org/protobuf/reflect/protoreflect"
)

var targetSupport = support{
	fields:       map[protoreflect.Name]string{"PolicyTargetReference": "group kind name"},
	consequences: map[string]string{"PolicyTargetReference.namespace": "it is refused, as in Istio"},
}
