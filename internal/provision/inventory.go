package provision

import (
	"crypto/sha256"
	"encoding/json"
	"sync"

	"istio.io/api/label"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
)

// slot is the place of an object in a namespace.
type slot struct {
	kind *kind
	name string
}

func slotOf(o object) slot { return slot{kindOf(o), o.GetName()} }

func (s slot) String() string { return s.kind.Kind + " " + s.name }

// sighting is what is kept of an object that is labelled as some Gateway's.
type sighting struct {
	// gateway is the value of that label.
	gateway string
	// digest covers all but its status, which changes often and is no drift.
	digest [sha256.Size]byte
}

func sight(stored object) *sighting {
	fields, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(stored) // Kubernetes' own types convert
	delete(fields, "status")
	unstructured.RemoveNestedField(fields, "metadata", "resourceVersion")
	unstructured.RemoveNestedField(fields, "metadata", "managedFields")
	text, _ := json.Marshal(fields) // and are JSON
	return &sighting{stored.GetLabels()[label.IoK8sNetworkingGatewayGatewayName.Name], sha256.Sum256(text)}
}

// inventory holds the sightings of each namespace. The zero value is empty. It is safe for concurrent use.
type inventory struct {
	mu         sync.Mutex
	namespaces map[string]map[slot]sighting
}

// note takes a sighting, or nil for an object that is gone. It reports whether that is news.
func (in *inventory) note(k *kind, name types.NamespacedName, seen *sighting) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	at, slots := slot{k, name.Name}, in.namespaces[name.Namespace]
	earlier, known := slots[at]
	if seen == nil {
		if delete(slots, at); len(slots) == 0 {
			delete(in.namespaces, name.Namespace)
		}
		return known
	}
	if in.namespaces == nil {
		in.namespaces = map[string]map[slot]sighting{}
	}
	if slots == nil {
		slots = map[slot]sighting{}
		in.namespaces[name.Namespace] = slots
	}
	slots[at] = *seen
	return earlier != *seen
}

// of returns the places of the objects that are labelled as one Gateway's.
func (in *inventory) of(order Order) (found []slot) {
	gateway := order.nameLabel()
	in.mu.Lock()
	defer in.mu.Unlock()
	for at, seen := range in.namespaces[order.Gateway.Namespace] {
		if seen.gateway == gateway {
			found = append(found, at)
		}
	}
	return found
}
