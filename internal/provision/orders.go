package provision

import (
	"sync"

	"k8s.io/apimachinery/pkg/types"

	"github.com/clewmesh/clew/internal/compile/gatewayapi"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/config/cluster"
)

// Orders holds the Gateways that are to be deployed. Every replica keeps them, so that any can take
// over as the leader. It is safe for concurrent use.
type Orders struct {
	mu     sync.Mutex
	uids   map[config.Ref]types.UID
	orders map[config.Ref]Order
	// changed holds the Gateways that a deployer has yet to look at, and news tells it of them.
	changed map[config.Ref]bool
	news    chan struct{}
}

// NewOrders returns none.
func NewOrders() *Orders {
	return &Orders{uids: map[config.Ref]types.UID{}, orders: map[config.Ref]Order{}, changed: map[config.Ref]bool{}, news: make(chan struct{}, 1)}
}

// Record takes some updates, and the standings that they may have changed.
func (o *Orders) Record(updates []cluster.Update, standings map[config.Ref]*gatewayapi.Standing) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, update := range updates {
		switch ref := update.Ref; {
		case ref.Kind == config.KindConfigMap:
			o.touchLocked(func(order Order) bool {
				named := config.Infrastructure(order.Gateway).ParametersRef
				return named != nil && named.Name == ref.Name && order.Gateway.Namespace == ref.Namespace
			})
		case ref.Kind != config.KindAPIGateway:
		case update.Resource == nil:
			delete(o.uids, ref)
			o.put(ref, nil)
		default:
			// A Gateway that was made anew may stand as the last did.
			o.uids[ref] = update.Resource.UID
			o.put(ref, o.orders[ref].Provision)
		}
	}
	for ref, standing := range standings {
		if standing == nil {
			o.put(ref, nil)
		} else {
			o.put(ref, standing.Provision)
		}
	}
}

func (o *Orders) put(ref config.Ref, provision *gatewayapi.Provision) {
	order := Order{provision, o.uids[ref]}
	switch earlier, had := o.orders[ref]; {
	case provision == nil || order.UID == "":
		delete(o.orders, ref)
		delete(o.changed, ref)
	case !had || !earlier.equal(order):
		o.orders[ref] = order
		o.note(ref)
	}
}

func (o *Orders) note(ref config.Ref) {
	o.changed[ref] = true
	select {
	case o.news <- struct{}{}:
	default:
	}
}

// touch has a deployer look again at the orders that affected takes.
func (o *Orders) touch(affected func(Order) bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.touchLocked(affected)
}

func (o *Orders) touchAll() { o.touch(func(Order) bool { return true }) }

func (o *Orders) touchLocked(affected func(Order) bool) {
	for ref, order := range o.orders {
		if affected(order) {
			o.note(ref)
		}
	}
}

// where returns the Gateways whose orders affected takes.
func (o *Orders) where(affected func(Order) bool) (refs []config.Ref) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for ref, order := range o.orders {
		if affected(order) {
			refs = append(refs, ref)
		}
	}
	return refs
}

// take returns the Gateways that have changed since the last call.
func (o *Orders) take() map[config.Ref]bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	changed := o.changed
	o.changed = map[config.Ref]bool{}
	return changed
}

func (o *Orders) get(ref config.Ref) (Order, bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	order, found := o.orders[ref]
	return order, found
}
