package provision

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"istio.io/api/label"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/kube"
)

// fieldManager is Istio's. When a Gateway moves from one mesh to the other, all that the last set thus
// goes, while the Service stays with its address.
const fieldManager = string(config.IstioController)

// takenError says that a Gateway's object would be in the place of another's.
type takenError struct{ error }

// mend makes the cluster hold a Gateway's objects. It changes none unless it can make them all.
func (t *term) mend(ctx context.Context, order Order) error {
	parameters, err := readParameters(ctx, t.Cluster.CoreV1(), t.Installation.Namespace, order)
	if err != nil {
		return err
	}
	objects, warnings, err := blueprint{order, parameters, t.Injector()}.objects()
	if err != nil {
		return err
	}
	writes, err := t.claim(ctx, order, objects)
	if err != nil {
		return err
	}
	for _, wanted := range writes {
		at := slotOf(wanted)
		if err := t.apply(ctx, wanted); apierrors.IsInvalid(err) && parameters.patches(at.kind) {
			return ParametersError{err}
		} else if err != nil {
			return fmt.Errorf("writing the %s: %w", at, err)
		}
	}
	for _, warning := range warnings {
		t.Announce(ctx, kube.Event{
			About: order.reference(), Type: corev1.EventTypeWarning, Action: "Deploy", Reason: "NoEffect", Message: warning.Message,
		})
	}
	return t.prune(ctx, order, objects)
}

// claim returns those of the objects that are to be written. Each that exists gets its UID, so that
// the write fails if another has taken its place.
func (t *term) claim(ctx context.Context, order Order, objects []object) (writes []object, err error) {
	for _, wanted := range objects {
		at := slotOf(wanted)
		stored, err := at.kind.in(t.Cluster, order.Gateway.Namespace).get(ctx, at.name)
		switch {
		case apierrors.IsNotFound(err):
		case err != nil:
			return nil, fmt.Errorf("reading the %s: %w", at, err)
		case !order.owns(stored) && at.kind == accountKind:
			continue // an account that is there already is used as it is
		case !order.owns(stored):
			return nil, takenError{fmt.Errorf("there is a %s that is not this Gateway's; remove it, or annotate the Gateway with gateway.istio.io/name-override", at)}
		case t.leftToIstio(order, stored):
			return nil, takenError{fmt.Errorf("the %s is Istio's; to have Clew take it over, label the Gateway %s=%s", at, kube.RevisionLabel, t.Installation.Revision)}
		default:
			wanted.SetUID(stored.GetUID())
		}
		writes = append(writes, wanted)
	}
	return writes, nil
}

// owns goes by an object's owner or else by its labels, which are all that a restore from a backup keeps.
func (o Order) owns(stored object) bool {
	labels := stored.GetLabels()
	return slices.ContainsFunc(stored.GetOwnerReferences(), func(owner metav1.OwnerReference) bool { return owner.UID == o.UID }) ||
		labels[label.GatewayManaged.Name] == managedValue && labels[label.IoK8sNetworkingGatewayGatewayName.Name] == o.nameLabel()
}

// leftToIstio reports whether Istio wrote an object last, and may do so again. The two would take
// turns for ever. Istio's default revision cannot run beside Clew's, but may beside any other.
func (t *term) leftToIstio(order Order, stored object) bool {
	_, ours := stored.GetAnnotations()[kube.RevisionAnnotation]
	return !ours && !t.Installation.Revision.IsDefault() && order.revision() == ""
}

// apply sets an object's fields, and leaves those that only others set. It overrules others only in an
// object that is known to be the Gateway's.
func (t *term) apply(ctx context.Context, wanted object) error {
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(wanted)
	if err != nil {
		return err
	}
	delete(fields, "status")
	text, err := json.Marshal(fields)
	if err != nil {
		return err
	}
	options := metav1.PatchOptions{FieldManager: fieldManager, Force: new(wanted.GetUID() != "")}
	client := kindOf(wanted).in(t.Cluster, wanted.GetNamespace())
	err = client.apply(ctx, wanted.GetName(), text, options)
	if service, ok := wanted.(*corev1.Service); ok && *options.Force && apierrors.HasStatusCause(err, metav1.CauseTypeFieldValueDuplicate) {
		if err := t.freePortNames(ctx, service); err != nil {
			return err
		}
		return client.apply(ctx, wanted.GetName(), text, options)
	}
	return err
}

// freePortNames mends the one drift that applying cannot. A port is known by its number, so one whose
// number was edited is its editor's, and would stay beside ours under the same name.
func (t *term) freePortNames(ctx context.Context, wanted *corev1.Service) error {
	services := t.Cluster.CoreV1().Services(wanted.Namespace)
	stored, err := services.Get(ctx, wanted.Name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	ports := slices.DeleteFunc(stored.Spec.Ports, func(port corev1.ServicePort) bool {
		return slices.ContainsFunc(wanted.Spec.Ports, func(ours corev1.ServicePort) bool {
			return ours.Name == port.Name && (ours.Port != port.Port || ours.Protocol != port.Protocol)
		})
	})
	list, err := json.Marshal(ports)
	if err != nil {
		return err
	}
	patch := fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q},"spec":{"ports":%s}}`, stored.ResourceVersion, list)
	_, err = services.Patch(ctx, wanted.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	return err
}

// prune removes what a Gateway has from an earlier name, or from a patch that is gone.
func (t *term) prune(ctx context.Context, order Order, wanted []object) error {
	for _, at := range t.inventory.of(order) {
		if slices.ContainsFunc(wanted, func(o object) bool { return slotOf(o) == at }) {
			continue
		}
		client := at.kind.in(t.Cluster, order.Gateway.Namespace)
		stored, err := client.get(ctx, at.name)
		// Labels are not enough here: they are on a user's copy too, and some controllers pass them on.
		if err == nil && metav1.IsControlledBy(stored, &metav1.ObjectMeta{UID: order.UID}) {
			err = client.delete(ctx, at.name, *metav1.NewPreconditionDeleteOptions(string(stored.GetUID())))
		}
		if err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("removing the %s: %w", at, err)
		}
	}
	return nil
}
