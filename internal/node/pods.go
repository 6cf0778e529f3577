//go:build linux

package node

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"

	"github.com/clewmesh/clew/internal/bootstrap"
	"github.com/clewmesh/clew/internal/kube"
	"github.com/clewmesh/clew/internal/node/plugin"
)

const (
	// newsTime is how long word of a pod may lag behind the kubelet's. One that is later still is repaired.
	newsTime = time.Second
	// A repair that fails is tried again after a time between these.
	firstRetry, lastRetry = 250 * time.Millisecond, 30 * time.Second
)

// pod is what the agent keeps of one of its node's.
type pod struct {
	plugin.Pod
	candidate
	// capture is a [bootstrap.Capture] as JSON, or "" if the pod is not this agent's to capture.
	capture string
	// waiting is the ID of the container that holds the pod back, while that runs.
	waiting string
}

func (p pod) name() types.NamespacedName {
	return types.NamespacedName{Namespace: p.Namespace, Name: p.Name}
}

func (p pod) settings() (settings bootstrap.Capture, err error) {
	if err := json.Unmarshal([]byte(p.capture), &settings); err != nil {
		return settings, fmt.Errorf("%s of container %s: %w", bootstrap.CaptureVariable, bootstrap.ValidationContainer, err)
	}
	return settings, nil
}

// cut takes the settings from the pod's spec, which nobody can change once the pod exists.
func cut(whole *corev1.Pod, revision kube.Revision) pod {
	p := pod{Pod: plugin.Pod{Namespace: whole.Namespace, Name: whole.Name, UID: whole.UID}, candidate: cutCandidate(whole)}
	if static, mirrors := whole.Annotations[corev1.MirrorPodAnnotationKey]; mirrors {
		p.UID = types.UID(static) // by which the runtime knows it
	}
	if whole.Spec.HostNetwork || whole.Annotations[kube.RevisionAnnotation] != revision.String() {
		return p
	}
	for _, c := range whole.Spec.InitContainers {
		for _, variable := range c.Env {
			if c.Name == bootstrap.ValidationContainer && variable.Name == bootstrap.CaptureVariable {
				p.capture = variable.Value
			}
		}
	}
	for _, c := range whole.Status.InitContainerStatuses {
		if p.capture != "" && c.Name == bootstrap.ValidationContainer && c.State.Running != nil {
			_, p.waiting, _ = strings.Cut(c.ContainerID, "://")
		}
	}
	return p
}

// pods are those of the node. It is safe for concurrent use.
type pods struct {
	informer cache.Controller
	// held gives out the pods that wait for capture.
	held workqueue.TypedRateLimitingInterface[types.NamespacedName]
	// changed is told of each pod that comes, changes or goes. It must not block.
	changed func(types.NamespacedName)

	mu  sync.Mutex
	all map[types.NamespacedName]pod
	// news is closed, and replaced, whenever a pod comes or changes.
	news chan struct{}
}

func newPods(config Config) *pods {
	p := &pods{
		held: workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[types.NamespacedName](firstRetry, lastRetry)),
		all:  map[types.NamespacedName]pod{},
		news: make(chan struct{}),
	}
	p.informer = kube.Watch[corev1.Pod, pod]{
		Source: kube.Select(config.Cluster.CoreV1().Pods(corev1.NamespaceAll), fields.OneTermEqualSelector("spec.nodeName", config.Node)),
		Cut:    func(whole *corev1.Pod) pod { return cut(whole, config.Revision) },
		Put:    p.put,
		Delete: p.delete,
	}.Informer()
	return p
}

// follow runs until ctx ends.
func (p *pods) follow(ctx context.Context) {
	defer p.held.ShutDown()
	p.informer.RunWithContext(ctx)
}

func (p *pods) put(name types.NamespacedName, one pod) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.all[name] = one
	close(p.news)
	p.news = make(chan struct{})
	if p.changed(name); one.waiting != "" {
		p.held.Add(name)
	}
}

func (p *pods) delete(name types.NamespacedName) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.all, name)
	p.changed(name)
}

// names returns those of a namespace's pods, or with "", of all.
func (p *pods) names(namespace string) (names []types.NamespacedName) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for name := range p.all {
		if namespace == "" || name.Namespace == namespace {
			names = append(names, name)
		}
	}
	return names
}

// get returns a pod, which is zero if it is not known, and a channel that is closed when that may have changed.
func (p *pods) get(name types.NamespacedName) (pod, <-chan struct{}) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.all[name], p.news
}

// await returns the pod that a runtime has named, or a zero one. A StatefulSet's pod has the name of the
// one before it, whose settings may be others.
func (p *pods) await(ctx context.Context, named plugin.Pod) pod {
	ctx, cancel := context.WithTimeout(ctx, newsTime)
	defer cancel()
	for {
		found, news := p.get(types.NamespacedName{Namespace: named.Namespace, Name: named.Name})
		if found.Name != "" && (named.UID == "" || named.UID == found.UID) {
			return found
		}
		select {
		case <-news:
		case <-ctx.Done():
			return pod{}
		}
	}
}
