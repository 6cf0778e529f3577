package doctor

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/clewmesh/clew/internal/plan"
	"github.com/clewmesh/clew/internal/status"
)

const (
	// reconnectTime is how long a proxy is given to come back, since each connects anew now and then.
	reconnectTime = 3 * time.Second
	// startTime is how long one that has just started is given to connect.
	startTime = 30 * time.Second
)

func (e *exam) checkSidecars(_ context.Context, c *Check) error {
	pods, err := e.pods()
	if err != nil {
		return err
	}
	lacking := where(pods, func(p pod) bool { return p.revision == "" })
	if c.summarize("none is missing, of %s in the mesh", count(len(pods), "pod")); len(lacking) > 0 {
		c.summarize("missing from %d of %s in the mesh", len(lacking), count(len(pods), "pod"))
	}
	c.addRestarts(Failed, SidecarMissing, where(lacking, func(p pod) bool { return p.refusal == "" && p.image == "" }), "without a sidecar")
	c.addRestarts(Warning, SidecarMissing, where(lacking, func(p pod) bool { return p.refusal == "" && p.image != "" }), "with a proxy that is not Clew's")
	keys, refused := groupBy(where(lacking, func(p pod) bool { return p.refusal != "" }), func(p pod) string { return p.owner.namespace + " " + p.owner.String() })
	for _, key := range keys {
		p := refused[key][0]
		c.add(Failed, PodsRefused, fix(e.kubectl(p.owner.namespace, "edit", p.owner.String())).noting("Put that right there. Until then, a pod that ends is not replaced."),
			"%s in %s has no sidecar, and the injector would refuse it: %s", p.owner, p.owner.namespace, p.refusal)
	}
	return nil
}

func (e *exam) checkProxies(_ context.Context, c *Check) error {
	pods, err := e.pods()
	if err != nil {
		return err
	}
	ours := where(pods, func(p pod) bool { return p.revision == e.installation.Revision })
	images, outdated := groupBy(ours, func(p pod) string {
		if p.wantedImage == "" || p.wantedImage == p.image {
			return ""
		}
		return fmt.Sprintf("on %s, not %s", p.image, p.wantedImage)
	})
	old := 0
	for _, change := range images {
		c.addRestarts(Warning, ProxyOutdated, outdated[change], change)
		old += len(outdated[change])
	}
	revisions, moved := groupBy(where(pods, func(p pod) bool { return p.revision != e.installation.Revision }), func(p pod) string { return string(p.revision) })
	for _, revision := range revisions {
		c.addRestarts(Warning, ProxyOutdated, moved[revision], "still served by the revision "+revision)
		old += len(moved[revision])
	}

	e.judgeStuck(c, ours)

	proxies, err := e.proxies()
	if err != nil {
		return err
	}
	proxies = where(proxies, func(p status.Proxy) bool { return p.State != status.NotCaptured })
	synced := where(proxies, func(p status.Proxy) bool { return p.State == status.Synced || p.State == status.Syncing })
	if c.summarize("%d of %s synced", len(synced), count(len(proxies), "proxy")); old > 0 {
		c.Summary += fmt.Sprintf(", %d outdated", old)
	}
	states := map[plan.WorkloadID]status.State{}
	for _, proxy := range proxies {
		states[proxy.Name] = proxy.State
	}
	in := func(state status.State) []pod {
		return where(ours, func(p pod) bool { return states[plan.NewWorkloadID(p.owner.namespace, p.name)] == state })
	}
	// The control plane takes a pod that is not ready to be starting, however long that has lasted.
	lost := where(in(status.NotRunning), func(p pod) bool { return !p.runningSince.IsZero() && time.Since(p.runningSince) > startTime })
	c.addRestarts(Failed, ProxyNotSynced, append(in(status.Disconnected), lost...), "with a proxy that is cut off from the control plane")
	c.addRestarts(Failed, ProxyNotSynced, in(status.Stale), "with a proxy that does not answer the control plane")
	messages, rejecting := groupBy(where(proxies, func(p status.Proxy) bool { return p.State == status.Rejecting }), func(p status.Proxy) string { return p.Message })
	for _, message := range messages {
		c.add(Failed, ProxyNotSynced, Remedy{Inspect: e.kubectl("", "get", "gateways.networking.istio.io", "-A", "-o", "wide"), Note: "Change the resource whose condition Programmed is False."},
			"%s cannot act on the configuration: %s", some(namesOf(rejecting[message], proxyName)), message)
	}
	return nil
}

func proxyName(p status.Proxy) string { return string(p.Name) }

// judgeStuck adds a finding for each cause that keeps proxies from running at all.
func (e *exam) judgeStuck(c *Check, pods []pod) {
	causes, byCause := groupBy(where(pods, func(p pod) bool { return p.stuck != "" }), func(p pod) string { return p.stuck + " of " + p.image })
	for _, cause := range causes {
		first := byCause[cause][0]
		remedy := Remedy{Inspect: e.kubectl(first.owner.namespace, "describe", "pod", first.name)}
		if first.stuck == imagePullBackOff {
			remedy = fix(pushImages(splitImage(first.image))).noting("Run that in your clone of Clew. A private registry also needs its pull Secret in each namespace.")
		}
		c.add(Failed, NotReady, remedy, "the proxy does not run in %s: %s", some(byCause[cause]), cause)
	}
}

// readProxies returns this revision's. It looks twice before it calls one disconnected.
func (e *exam) readProxies(ctx context.Context) ([]status.Proxy, error) {
	proxies, err := e.fetchProxies(ctx)
	if err != nil || !slices.ContainsFunc(proxies, func(p status.Proxy) bool { return p.State == status.Disconnected }) {
		return proxies, err
	}
	connected := map[plan.WorkloadID]status.Proxy{}
	for _, proxy := range proxies {
		if proxy.Replica != "" {
			connected[proxy.Name] = proxy
		}
	}
	select {
	case <-time.After(reconnectTime):
	case <-ctx.Done():
	}
	proxies, err = e.fetchProxies(ctx)
	for i, proxy := range proxies {
		if earlier, was := connected[proxy.Name]; was && proxy.State == status.Disconnected {
			proxies[i] = earlier
		}
	}
	return proxies, err
}

func (e *exam) fetchProxies(ctx context.Context) ([]status.Proxy, error) {
	listing, err := status.Fetch(ctx, e.cluster, e.installation, e.Namespace)
	return where(listing.Proxies, func(p status.Proxy) bool { return p.Revision.String() == e.installation.Revision.String() }), err
}
