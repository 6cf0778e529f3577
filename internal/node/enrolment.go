//go:build linux

package node

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"github.com/clewmesh/clew/internal/bootstrap"
	"github.com/clewmesh/clew/internal/inject"
	"github.com/clewmesh/clew/internal/kube"
	"github.com/clewmesh/clew/internal/node/plugin"
)

// Ambient is how an agent in ambient mode treats namespaces.
type Ambient struct {
	// Excluded are never captured. Neither their pods nor those of Own ever wait for the agent.
	Excluded, Own []string
}

// enrolment says which pods belong in ambient mode. It is safe for concurrent use.
type enrolment struct {
	// settings is nil where ambient mode is off, and no pod belongs.
	settings  *Ambient
	informers []cache.Controller
	// holdsFile is where the plugin finds its [plugin.Holds].
	holdsFile string

	mu sync.Mutex
	// labelled has the namespaces that are, and hosting those that have had a labelled pod on this node.
	labelled, hosting map[string]bool
	// obstacles has what keeps the pods of a RuntimeClass out, or "".
	obstacles map[string]string
	// news is closed, and replaced, whenever a namespace or a class comes or changes.
	news  chan struct{}
	known map[string]bool
}

// newEnrolment calls changed with a namespace whose pods may now belong otherwise, or with "" for any.
func newEnrolment(config Config, name string, changed func(namespace string)) *enrolment {
	e := &enrolment{
		settings: config.Ambient, holdsFile: filepath.Join(config.Host.Bin, name+plugin.HoldsSuffix), news: make(chan struct{}),
		labelled: map[string]bool{}, hosting: map[string]bool{}, known: map[string]bool{}, obstacles: map[string]string{},
	}
	if e.settings == nil {
		return e
	}
	edit := func(namespace string, change func()) {
		e.mu.Lock()
		change()
		close(e.news)
		e.news = make(chan struct{})
		e.mu.Unlock()
		changed(namespace)
	}
	e.informers = []cache.Controller{
		kube.Watch[corev1.Namespace, bool]{
			Source: kube.All(config.Cluster.CoreV1().Namespaces()),
			Cut:    func(namespace *corev1.Namespace) bool { return bootstrap.WantsAmbient(nil, namespace.Labels) },
			Put: func(name types.NamespacedName, labelled bool) {
				edit(name.Name, func() { e.known[name.Name], e.labelled[name.Name] = true, labelled })
			},
			Delete: func(name types.NamespacedName) {
				edit(name.Name, func() {
					for _, set := range []map[string]bool{e.known, e.labelled, e.hosting} {
						delete(set, name.Name)
					}
				})
			},
		}.Informer(),
		kube.Watch[nodev1.RuntimeClass, string]{
			Source: kube.All(config.Cluster.NodeV1().RuntimeClasses()), Cut: inject.OutOfNodesReach,
			Put: func(name types.NamespacedName, obstacle string) {
				edit("", func() { e.obstacles[name.Name] = obstacle })
			},
			Delete: func(types.NamespacedName) {}, // its pods run on as they are
		}.Informer(),
	}
	return e
}

// wants reports whether a pod asks to be captured, and returns why it cannot be, if it cannot.
func (e *enrolment) wants(p pod) (wanted bool, obstacle error) {
	if e.settings == nil || p.Name == "" || p.ownProxy || p.ended {
		return false, nil
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	var namespace map[string]string
	if e.labelled[p.Namespace] {
		namespace = map[string]string{bootstrap.DataplaneLabel: bootstrap.AmbientDataplane}
	}
	switch wanted = bootstrap.WantsAmbient(p.labels, namespace); {
	case !wanted:
	case p.hostNetwork:
		obstacle = errors.New("it uses its node's network")
	case slices.Contains(e.settings.Excluded, p.Namespace):
		obstacle = fmt.Errorf("the namespace %s is among values.cni.excludeNamespaces", p.Namespace)
	case e.obstacles[p.runtimeClass] != "":
		obstacle = fmt.Errorf("it has the RuntimeClass %s: %s", p.runtimeClass, e.obstacles[p.runtimeClass])
	case namespace == nil:
		e.hosting[p.Namespace] = true
	}
	return wanted, obstacle
}

// await reports whether a pod's namespace and class are known, which they may only be a moment after the pod is.
func (e *enrolment) await(ctx context.Context, p pod) bool {
	ctx, cancel := context.WithTimeout(ctx, newsTime)
	defer cancel()
	for {
		e.mu.Lock()
		_, classKnown := e.obstacles[p.runtimeClass]
		known, news := e.known[p.Namespace] && (classKnown || p.runtimeClass == ""), e.news
		e.mu.Unlock()
		if known {
			return true
		}
		select {
		case <-news:
		case <-ctx.Done():
			return false
		}
	}
}

// mayHold reports whether a namespace's pods can be made to wait.
func (e *enrolment) mayHold(namespace string) bool {
	return e.settings != nil && !slices.Contains(slices.Concat(e.settings.Excluded, e.settings.Own), namespace)
}

// wasOn reports whether an earlier agent had ambient mode on, and may have left pods captured.
func (e *enrolment) wasOn() bool {
	_, err := os.Stat(e.holdsFile)
	return err == nil
}

// keepHolds writes the plugin's file at each change, and every so often as a sign of life, until ctx ends.
func (e *enrolment) keepHolds(ctx context.Context, report func(error)) {
	for ctx.Err() == nil {
		e.mu.Lock()
		holds, news := plugin.Holds{Never: slices.Concat(e.settings.Excluded, e.settings.Own)}, e.news
		for _, name := range slices.Sorted(maps.Keys(e.known)) {
			if e.labelled[name] || e.hosting[name] {
				holds.Ambient = append(holds.Ambient, name)
			}
		}
		e.mu.Unlock()
		text, err := json.Marshal(holds)
		if next := e.holdsFile + ".next"; err == nil {
			if err = os.WriteFile(next, text, 0o600); err == nil {
				err = os.Rename(next, e.holdsFile)
			}
		}
		if err != nil {
			report(err)
		}
		select {
		case <-news:
			sleep(ctx, settleTime)
		case <-time.After(recheckInterval):
		case <-ctx.Done():
		}
	}
}

// dropHolds lets every pod start without the agent.
func (e *enrolment) dropHolds() error {
	if err := os.Remove(e.holdsFile); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
