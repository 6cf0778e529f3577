package files

import (
	"errors"
	"fmt"
	"strings"

	meshv1 "istio.io/api/mesh/v1alpha1"
)

// ParseProxyConfig reads the YAML or JSON of a pod's proxy.istio.io/config. Like Istio, it passes
// over fields that a ProxyConfig does not have; those at the top are returned as unknown.
func ParseProxyConfig(text string) (parsed *meshv1.ProxyConfig, unknown []string, err error) {
	var roots []*node
	err = parseInner("", text, 0, func(doc document) error {
		roots = append(roots, doc.root)
		return nil
	})
	if failure, ok := errors.AsType[*Error](err); ok {
		return nil, nil, fmt.Errorf("its line %d: %s", failure.At.Line, failure.Cause)
	}
	parsed = new(meshv1.ProxyConfig)
	if len(roots) == 0 || roots[0].kind == nullNode {
		return parsed, nil, nil
	}
	decoder, message := specDecoder{lenient: true}, parsed.ProtoReflect()
	decoder.message(roots[0], message, "")
	if len(decoder.flaws) > 0 {
		first := decoder.flaws[0]
		return nil, nil, errors.New(strings.TrimSpace(string(first.Field) + " " + first.Message))
	}
	for _, entry := range roots[0].children {
		if decoder.findField(message.Descriptor(), entry.key) == nil {
			unknown = append(unknown, entry.key)
		}
	}
	return parsed, unknown, nil
}
