package validate

import (
	"google.golang.org/protobuf/reflect/protoreflect"
)

var carriageSupport = support{
	fields: map[protoreflect.Name]string{},
}
