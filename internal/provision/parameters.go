package provision

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/suggest"
)

const (
	// defaultsLabel names a GatewayClass on a ConfigMap, in the control plane's namespace, whose patches
	// are for all Gateways of that class.
	defaultsLabel = "gateway.istio.io/defaults-for-class"
	// trustAnnotation, if "true" on those defaults, lets Gateways set whatever the defaults could.
	trustAnnotation = "clew/trust-gateways"
)

// parameters are the ConfigMaps of patches for one Gateway.
type parameters struct {
	// defaults are its class's, and own those that it names. Either may be nil.
	defaults, own *corev1.ConfigMap
	trusted       bool
}

// readParameters asks the API server, so that no ConfigMap is kept in memory for the few that matter.
func readParameters(ctx context.Context, client corev1client.ConfigMapsGetter, system string, order Order) (p parameters, err error) {
	labelled, err := client.ConfigMaps(system).List(ctx, metav1.ListOptions{LabelSelector: defaultsLabel})
	if err != nil {
		return p, fmt.Errorf("reading the defaults of its class: %w", err)
	}
	candidates := slices.DeleteFunc(labelled.Items, func(c corev1.ConfigMap) bool {
		return c.Labels[defaultsLabel] != string(order.Gateway.Spec.GatewayClassName)
	})
	if len(candidates) > 0 {
		p.defaults = new(slices.MinFunc(candidates, func(a, b corev1.ConfigMap) int {
			return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), strings.Compare(a.Name, b.Name))
		}))
		p.trusted = p.defaults.Annotations[trustAnnotation] == "true"
	}
	if ref := config.Infrastructure(order.Gateway).ParametersRef; ref != nil {
		if ref.Group != corev1.GroupName || ref.Kind != "ConfigMap" {
			return p, badParameters("parametersRef names a %s of the group %q, and must name a ConfigMap", ref.Kind, ref.Group)
		}
		p.own, err = client.ConfigMaps(order.Gateway.Namespace).Get(ctx, ref.Name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			return p, badParameters("parametersRef names the ConfigMap %s, which does not exist", ref.Name)
		} else if err != nil {
			return p, fmt.Errorf("reading the ConfigMap %s: %w", ref.Name, err)
		}
	}
	return p, p.checkKeys()
}

// sources returns the ConfigMaps in the order in which they apply.
func (p parameters) sources() []*corev1.ConfigMap {
	return slices.DeleteFunc([]*corev1.ConfigMap{p.defaults, p.own}, func(c *corev1.ConfigMap) bool { return c == nil })
}

// patches reports whether there is any patch for a kind.
func (p parameters) patches(k *kind) bool {
	return slices.ContainsFunc(p.sources(), func(source *corev1.ConfigMap) bool {
		_, found := source.Data[k.key]
		return found
	})
}

func (p parameters) checkKeys() error {
	var known []string
	for _, k := range kinds {
		known = append(known, k.key)
	}
	for _, source := range p.sources() {
		for _, key := range slices.Sorted(maps.Keys(source.Data)) {
			if !slices.Contains(known, key) {
				hint := cmp.Or(suggest.Hint(key, known), "; the keys are "+strings.Join(known, ", "))
				return badParameters("ConfigMap %s/%s has the unknown key %q%s", source.Namespace, source.Name, key, hint)
			}
		}
	}
	return nil
}
