package compile

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/config/validate"
	"github.com/clewmesh/clew/internal/memo"
)

const (
	// maxMergedSize bounds what one delegate adds to one root. Each of its matches is copied for each
	// match that delegates to it, so two small objects could fill the control plane's memory.
	maxMergedSize = 4 << 20
	// maxAllMerged bounds what all its delegates add.
	maxAllMerged = 16 << 20
	// matchOverhead is what a merged match counts for, beside its text.
	matchOverhead = 256
)

// delegation is the VirtualService that some rules delegate to, or nil and why it cannot be used.
type delegation struct {
	delegate *config.VirtualService
	problem  string
	// size is the most that it adds to the root, in bytes.
	size int64
}

func delegateRef(root httpRule) config.Ref {
	named := root.value.Delegate
	return config.Ref{Kind: config.KindVirtualService, Namespace: cmp.Or(named.Namespace, root.owner.Namespace), Name: named.Name}
}

// delegates looks up those that the rules of one VirtualService name.
func (c *Compiler) delegates(r *memo.Reader, root *config.VirtualService, rules []httpRule) map[config.Ref]delegation {
	users := map[config.Ref][]httpRule{}
	for _, rule := range rules {
		if rule.value.Delegate != nil {
			users[delegateRef(rule)] = append(users[delegateRef(rule)], rule)
		}
	}
	found := map[config.Ref]delegation{}
	for ref, roots := range users {
		switch delegate, viewer := lookup[*config.VirtualService](r, c.index, ref), root.Namespace; {
		case delegate == nil:
			found[ref] = delegation{problem: ref.String() + " is missing or invalid"}
		case len(delegate.Spec.Hosts) > 0:
			found[ref] = delegation{problem: ref.String() + " has hosts of its own"}
		case c.routeVisibility(r, viewer)(delegate) == hidden:
			found[ref] = delegation{problem: ref.String() + " is not exported to " + viewer}
		default:
			found[ref] = delegation{delegate: delegate, size: mergedSize(roots, httpRules(delegate))}
		}
	}
	leaveOutLargest(found, min(maxAllMerged, validate.MaxCopiedSize/max(validate.Copies(root.Spec), 1)))
	return found
}

// leaveOutLargest keeps a root's delegates within its room. The smallest come first, so that one
// team's cannot push out another's that is smaller.
func leaveOutLargest(found map[config.Ref]delegation, room int64) {
	for _, ref := range slices.SortedFunc(maps.Keys(found), func(a, b config.Ref) int {
		return cmp.Or(cmp.Compare(found[a].size, found[b].size), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	}) {
		switch size := found[ref].size; {
		case size > maxMergedSize:
			found[ref] = delegation{problem: fmt.Sprintf("%s, copied for each match that delegates to it, is over the limit of %d MiB", ref, maxMergedSize>>20)}
		case size > room:
			found[ref] = delegation{problem: fmt.Sprintf("%s takes its root's delegates over the limit of %d MiB, or of %d MiB once they are copied for each host",
				ref, maxAllMerged>>20, validate.MaxCopiedSize>>20)}
		default:
			room -= size
		}
	}
}

// mergedSize is the most that merging can yield, in bytes.
func mergedSize(roots, leaves []httpRule) int64 {
	measure := func(rules []httpRule) (matches, size int64) {
		for _, rule := range rules {
			matches, size = matches+int64(max(len(rule.matches), 1)), size+int64(proto.Size(rule.value))
		}
		return matches, size
	}
	rootMatches, rootSize := measure(roots)
	leafMatches, leafSize := measure(leaves)
	return rootMatches*leafSize + leafMatches*rootSize + rootMatches*leafMatches*matchOverhead
}
