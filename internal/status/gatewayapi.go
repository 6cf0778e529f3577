package status

import (
	"encoding/json"
	"slices"
	"time"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/clewmesh/clew/internal/compile/gatewayapi"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/printable"
)

// apiDraft works out the status of an object of Gateway API's, or of an Ingress, in that API's own form.
type apiDraft struct {
	entry
	now time.Time
	// worse has the conditions that are a change for the worse.
	worse []condition
}

// status returns all that is to be stored, or nil if it is stored already.
func (d *apiDraft) status() (json.RawMessage, error) {
	s := d.standing
	switch d.Kind {
	case config.KindGatewayClass:
		return revise(d.Status, func(status *gatewayv1.GatewayClassStatus) {
			status.Conditions, status.SupportedFeatures = d.merge(status.Conditions, s.Conditions), nil
			for _, name := range gatewayapi.ClassFeatures() {
				status.SupportedFeatures = append(status.SupportedFeatures, gatewayv1.SupportedFeature{Name: gatewayv1.FeatureName(name)})
			}
		})
	case config.KindAPIGateway:
		return revise(d.Status, func(status *gatewayStatus) {
			status.Conditions, status.Listeners = d.merge(status.Conditions, s.Conditions), d.listeners(status.Listeners)
			status.Addresses, status.AttachedListenerSets = s.Addresses[:min(len(s.Addresses), maxAddresses)], s.ListenerSets
		})
	case config.KindListenerSet:
		return revise(d.Status, func(status *listenersStatus) {
			status.Conditions, status.Listeners = d.merge(status.Conditions, s.Conditions), d.listeners(status.Listeners)
		})
	case config.KindBackendTLSPolicy:
		return revise(d.Status, d.ancestors)
	case config.KindIngress:
		return revise(d.Status, func(status *ingressStatus) { status.LoadBalancer.Ingress = balancers(s.Addresses) })
	default:
		return revise(d.Status, func(status *gatewayv1.RouteStatus) { status.Parents = d.parents(status.Parents) })
	}
}

// maxAddresses is the CRD's limit.
const maxAddresses = 16

// These leave out nothing that is empty, since a merge patch clears only what it names.
type (
	listenersStatus struct {
		Conditions []metav1.Condition         `json:"conditions"`
		Listeners  []gatewayv1.ListenerStatus `json:"listeners"`
	}
	gatewayStatus struct {
		Conditions           []metav1.Condition               `json:"conditions"`
		Listeners            []gatewayv1.ListenerStatus       `json:"listeners"`
		Addresses            []gatewayv1.GatewayStatusAddress `json:"addresses"`
		AttachedListenerSets int32                            `json:"attachedListenerSets"`
	}
	ingressStatus struct {
		LoadBalancer struct {
			Ingress []networkingv1.IngressLoadBalancerIngress `json:"ingress"`
		} `json:"loadBalancer"`
	}
)

// revise returns a stored status as an edit leaves it, or nil if that changes nothing.
func revise[S any](stored json.RawMessage, edit func(*S)) (json.RawMessage, error) {
	var before, after S
	for _, status := range []*S{&before, &after} {
		if err := json.Unmarshal(stored, status); err != nil {
			return nil, err
		}
	}
	if edit(&after); equality.Semantic.DeepEqual(before, after) {
		return nil, nil
	}
	return json.Marshal(after)
}

// onlyIfSo are the conditions that Clew leaves out unless they hold.
var onlyIfSo = []gatewayapi.ConditionType{gatewayapi.PartiallyInvalid, gatewayapi.Overlapping, gatewayapi.InsecureClients}

// merge puts the wanted conditions in the places of the stored ones, and leaves others' alone.
func (d *apiDraft) merge(stored []metav1.Condition, wanted []gatewayapi.Condition) []metav1.Condition {
	merged := slices.DeleteFunc(slices.Clone(stored), func(c metav1.Condition) bool {
		of := gatewayapi.ConditionType(c.Type)
		return slices.Contains(onlyIfSo, of) && !slices.ContainsFunc(wanted, func(w gatewayapi.Condition) bool { return w.Type == of })
	})
	for _, c := range wanted {
		next := metav1.Condition{
			Type: string(c.Type), Status: metav1.ConditionFalse, Reason: string(c.Reason), Message: printable.Cut(c.Message, maxMessage),
			ObservedGeneration: d.Generation, LastTransitionTime: metav1.NewTime(d.now),
		}
		if c.Holds {
			next.Status = metav1.ConditionTrue
		}
		if last := meta.FindStatusCondition(stored, next.Type); c.IsFault() && (last == nil || last.Reason != next.Reason) {
			d.worse = append(d.worse, condition{ConditionType(c.Type), next.Status, c.Reason, next.Message, intstr.IntOrString{}, next.LastTransitionTime})
		}
		meta.SetStatusCondition(&merged, next)
	}
	return merged
}

func (d *apiDraft) listeners(stored []gatewayv1.ListenerStatus) (out []gatewayv1.ListenerStatus) {
	for _, l := range d.standing.Listeners {
		status := gatewayv1.ListenerStatus{Name: l.Name, AttachedRoutes: l.Routes, SupportedKinds: []gatewayv1.RouteGroupKind{}}
		for _, kind := range l.Kinds {
			status.SupportedKinds = append(status.SupportedKinds, gatewayv1.RouteGroupKind{Group: new(gatewayv1.Group(config.GatewayAPIGroup)), Kind: gatewayv1.Kind(kind)})
		}
		if i := slices.IndexFunc(stored, func(s gatewayv1.ListenerStatus) bool { return s.Name == l.Name }); i >= 0 {
			status.Conditions = stored[i].Conditions
		}
		status.Conditions = d.merge(status.Conditions, l.Conditions)
		out = append(out, status)
	}
	return out
}

// parents keeps the order of those that stay, so that two controllers do not take turns in sorting them.
func (d *apiDraft) parents(stored []gatewayv1.RouteParentStatus) []gatewayv1.RouteParentStatus {
	wanted, out := slices.Clone(d.standing.Parents), []gatewayv1.RouteParentStatus{}
	for _, parent := range stored {
		i := slices.IndexFunc(wanted, func(w gatewayapi.ParentStanding) bool {
			return w.Controller == parent.ControllerName && equality.Semantic.DeepEqual(w.Parent, parent.ParentRef)
		})
		if i >= 0 {
			parent.Conditions = d.merge(parent.Conditions, wanted[i].Conditions)
			wanted = slices.Delete(wanted, i, i+1)
		}
		if i >= 0 || !config.IsOwnController(parent.ControllerName) {
			out = append(out, parent)
		}
	}
	for _, w := range wanted {
		out = append(out, gatewayv1.RouteParentStatus{ParentRef: w.Parent, ControllerName: w.Controller, Conditions: d.merge(nil, w.Conditions)})
	}
	return out
}

func (d *apiDraft) ancestors(status *gatewayv1.PolicyStatus) {
	var stored []gatewayv1.RouteParentStatus
	for _, a := range status.Ancestors {
		stored = append(stored, gatewayv1.RouteParentStatus{ParentRef: a.AncestorRef, ControllerName: a.ControllerName, Conditions: a.Conditions})
	}
	status.Ancestors = []gatewayv1.PolicyAncestorStatus{}
	for _, p := range d.parents(stored) {
		status.Ancestors = append(status.Ancestors, gatewayv1.PolicyAncestorStatus{AncestorRef: p.ParentRef, ControllerName: p.ControllerName, Conditions: p.Conditions})
	}
}

func balancers(addresses []gatewayv1.GatewayStatusAddress) (out []networkingv1.IngressLoadBalancerIngress) {
	for _, address := range addresses {
		if *address.Type == gatewayv1.IPAddressType {
			out = append(out, networkingv1.IngressLoadBalancerIngress{IP: address.Value})
		} else {
			out = append(out, networkingv1.IngressLoadBalancerIngress{Hostname: address.Value})
		}
	}
	return out
}
