package replica

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/discovery"
	"github.com/clewmesh/clew/internal/plan"
)

// nodeReviewLifetime is how long a node proxy's token is believed. It shows that once for each of its pods.
const nodeReviewLifetime = time.Minute

// nodeProxies remembers whose tokens have been reviewed. The zero value is ready, and safe for concurrent use.
type nodeProxies struct {
	mu      sync.Mutex
	reviews map[[sha256.Size]byte]nodeReview
}

type nodeReview struct {
	node string
	made time.Time
}

func (r nodeReview) stale() bool { return time.Since(r.made) > nodeReviewLifetime }

func (n *nodeProxies) nodeOf(token string) (node string, known bool) {
	digest := sha256.Sum256([]byte(token))
	n.mu.Lock()
	defer n.mu.Unlock()
	review, known := n.reviews[digest]
	return review.node, known && !review.stale()
}

func (n *nodeProxies) remember(token, node string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.reviews == nil {
		n.reviews = map[[sha256.Size]byte]nodeReview{}
	}
	maps.DeleteFunc(n.reviews, func(_ [sha256.Size]byte, review nodeReview) bool { return review.stale() })
	n.reviews[sha256.Sum256([]byte(token))] = nodeReview{node, time.Now()}
}

// checkNode says no more of a pod elsewhere than of one that does not exist.
func (r *replica) checkNode(node string, id plan.WorkloadID) error {
	if pod, _ := r.pods.get(id); pod == nil || pod.Node != node || pod.Ambient == config.NotAmbient {
		return discovery.Withheld(fmt.Sprintf("%q is not an ambient pod on the node %s", id, node))
	}
	return nil
}
