package inject

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/clewmesh/clew/internal/bootstrap"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/inject/tree"
)

// toJSON encodes the injector's own values, none of which can fail to encode.
func toJSON[T any](value T) string {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		panic(err)
	}
	return strings.TrimSuffix(text.String(), "\n")
}

// fromJSON decodes text that a pod's author wrote, and that no API server has looked into.
func fromJSON[T any](text string, into *T) error {
	if json.Valid([]byte(text)) {
		value, err := tree.ParseJSON([]byte(text))
		if err == nil {
			err = checkQuantities(value, false)
		}
		if err != nil {
			return err
		}
	}
	return json.Unmarshal([]byte(text), into)
}

// checkQuantities finds the quantities of a container or a volume that it would take minutes to decode.
func checkQuantities(v *tree.Value, isQuantity bool) error {
	if isQuantity && isHuge(v.Text) {
		return fmt.Errorf("the quantity %.40q is out of range", v.Text)
	}
	for _, entry := range v.Entries {
		holds := slices.ContainsFunc([]string{"limits", "requests", "sizeLimit", "divisor"}, func(key string) bool { return strings.EqualFold(key, entry.Key) })
		if err := checkQuantities(entry.Value, isQuantity || holds); err != nil {
			return err
		}
	}
	return nil
}

// readJSON decodes an annotation, if the pod has it.
func readJSON[T any](pod *corev1.Pod, name string, into *T) error {
	if text, set := pod.Annotations[name]; set {
		if err := fromJSON(text, into); err != nil {
			return badAnnotation(name, text, fmt.Errorf("it must be the JSON that the injector wrote: %w", err))
		}
	}
	return nil
}

// readVariable decodes a variable of the proxy's container, if it has it.
func readVariable[T any](pod *corev1.Pod, name string, into *T) error {
	if text, set := variable(proxyOf(pod), name); set {
		if err := fromJSON(text, into); err != nil {
			return Refusal{{Field: config.Spec, Message: fmt.Sprintf("the variable %s of container %s must be the JSON that the injector wrote: %v", name, bootstrap.ProxyContainer, err)}}
		}
	}
	return nil
}
