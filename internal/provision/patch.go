package provision

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"

	"istio.io/api/label"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	strictjson "sigs.k8s.io/json"
	"sigs.k8s.io/yaml"

	"github.com/clewmesh/clew/internal/kube"
)

// customize applies the class's patch to an object, and then the Gateway's own. powers, which may be nil,
// returns the part of an object that only one who is trusted may change.
func customize[O any, P interface {
	*O
	object
}](p parameters, k *kind, base P, powers func(P) P) (P, error) {
	for _, source := range p.sources() {
		text, found := source.Data[k.key]
		if !found {
			continue
		}
		patched, err := patch(base, text)
		if err == nil && source == p.own && !p.trusted && powers != nil {
			err = guard(powers(base), powers(patched))
		}
		if err != nil {
			return nil, badParameters("ConfigMap %s/%s, key %s: %w", source.Namespace, source.Name, k.key, err)
		}
		base = patched
	}
	return base, nil
}

// patch merges as kubectl patch does. A field that the kind does not have is an error.
func patch[O any, P interface {
	*O
	object
}](base P, text string) (P, error) {
	changes, err := yaml.YAMLToJSONStrict([]byte(text))
	if err != nil {
		return nil, err
	}
	original, err := json.Marshal(base)
	if err != nil {
		return nil, err
	}
	if string(changes) == "null" { // an empty one still asks for an autoscaler or a budget
		changes = []byte("{}")
	}
	result, err := merge(original, changes, base)
	if err != nil {
		return nil, err
	}
	patched := P(new(O))
	unknown, err := strictjson.UnmarshalStrict(result, patched, strictjson.DisallowUnknownFields)
	if err = cmp.Or(err, cmp.Or(unknown...)); err != nil {
		return nil, err
	}
	if !equality.Semantic.DeepEqual(identity(base), identity(patched)) {
		return nil, errors.New("it may change neither the kind, nor any metadata but labels and annotations of your own")
	}
	return patched, nil
}

// merge turns a panic into an error: the library compares merge keys that a patch can make lists or maps.
func merge(original, changes []byte, schema object) (result []byte, err error) {
	defer func() {
		if problem := recover(); problem != nil {
			err = fmt.Errorf("it cannot be merged: %v", problem)
		}
	}()
	return strategicpatch.StrategicMergePatch(original, changes, schema)
}

// identity returns what says which object this is, and whose.
func identity(o object) *metav1.PartialObjectMetadata {
	header := meta.AsPartialObjectMetadata(o)
	header.SetGroupVersionKind(o.GetObjectKind().GroupVersionKind())
	header.Labels = pick(header.Labels, label.GatewayManaged.Name, label.IoK8sNetworkingGatewayGatewayName.Name)
	header.Annotations = pick(header.Annotations, kube.RevisionAnnotation)
	return header
}

func pick(entries map[string]string, keys ...string) map[string]string {
	picked := map[string]string{}
	for _, key := range keys {
		picked[key] = entries[key]
	}
	return picked
}
