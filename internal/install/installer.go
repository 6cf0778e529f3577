// Package install puts an installation into a cluster, changes it and takes it out. Each of these first
// makes a plan, which changes nothing, and can be run again after an interruption.
package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/clewmesh/clew/internal/install/manifest"
	"github.com/clewmesh/clew/internal/install/operator"
	"github.com/clewmesh/clew/internal/kube"
)

// Options are what an installer's user decides.
type Options struct {
	// Timeout bounds each wait for the cluster.
	Timeout time.Duration
	// Progress is told of each step in a line, and Warn of what the user should look at.
	Progress, Warn func(string)
}

// Installer works on one cluster.
type Installer struct {
	Options
	client client
}

// New returns an installer for the cluster that config leads to.
func New(config *rest.Config, options Options) (*Installer, error) {
	config = rest.CopyConfig(config)
	config.WarningHandler = &serverWarnings{warn: options.Warn}
	config.Timeout = cmp.Or(config.Timeout, time.Minute)
	connection, err := dynamic.NewForConfig(config)
	if err != nil {
		return nil, fmt.Errorf("the kubeconfig cannot be used: %w", err)
	}
	return &Installer{Options: options, client: client{connection}}, nil
}

func (in *Installer) progressf(format string, args ...any) { in.Progress(fmt.Sprintf(format, args...)) }

// serverWarnings passes on each of the API server's once, though both the dry run and the write bring it.
type serverWarnings struct {
	warn func(string)
	seen sync.Map
}

func (w *serverWarnings) HandleWarningHeader(_ int, _, text string) {
	if _, seen := w.seen.LoadOrStore(text, true); !seen {
		w.warn("the cluster says: " + text)
	}
}

// installations returns the cluster's, whole or not, by revision. It goes by their ClusterRoleBindings,
// since anybody may label a ConfigMap in a namespace of their own.
func (in *Installer) installations(ctx context.Context) (map[kube.Revision]kube.Installation, error) {
	bindings, err := list[rbacv1.ClusterRoleBinding](ctx, in.client, bindingKind, "", manifest.OwnerLabel)
	all := map[kube.Revision]kube.Installation{}
	for _, binding := range bindings {
		installation := kube.Installation{Revision: kube.Revision(binding.Labels[manifest.OwnerLabel])}
		if binding.Name == installation.Control() && len(binding.Subjects) > 0 {
			installation.Namespace = binding.Subjects[0].Namespace
			all[installation.Revision] = installation
		}
	}
	return all, err
}

// Find returns the installation of a revision. With "", it returns the only one, or else the default.
func (in *Installer) Find(ctx context.Context, revision kube.Revision) (kube.Installation, error) {
	all, err := in.installations(ctx)
	if err != nil {
		return kube.Installation{}, err
	}
	revisions := slices.Sorted(maps.Keys(all))
	if len(revisions) == 0 {
		return kube.Installation{}, errors.New("this cluster has no Clew; use clew install")
	} else if revision == "" && len(revisions) == 1 {
		revision = revisions[0]
	}
	installation, ok := all[cmp.Or(revision, kube.DefaultRevision)]
	if !ok {
		return installation, fmt.Errorf("revision %s is not installed; with --revision, name one of: %s", revision, join(revisions))
	}
	return installation, nil
}

// StoredChoices returns those with which an installation was last installed or upgraded.
func (in *Installer) StoredChoices(ctx context.Context, installation kube.Installation) (operator.Choices, error) {
	ref := manifest.Ref{Kind: configMapKind, Namespace: installation.Namespace, Name: installation.SettingsConfigMap()}
	stored, err := get[corev1.ConfigMap](ctx, in.client, ref)
	if err != nil {
		return operator.Choices{}, err
	} else if stored == nil {
		return operator.Choices{}, fmt.Errorf("%s, which keeps the settings, is missing; give them with -f", ref)
	}
	return operator.Restore(ref.String(), stored.Data[manifest.ChoicesKey])
}

// owned returns what a revision owns, in the order of removal.
func (in *Installer) owned(ctx context.Context, revision kube.Revision) (refs []manifest.Ref, err error) {
	for _, kind := range ownedKinds {
		objects, err := list[header](ctx, in.client, kind, "", manifest.OwnerLabel+"="+revision.String())
		if err != nil {
			return nil, err
		}
		// The node proxy serves pods until the agent has released them.
		slices.SortStableFunc(objects, func(a, b *header) int { return cmp.Compare(lateness(a), lateness(b)) })
		for _, object := range objects {
			// Some controllers copy labels to what they derive from an object.
			if len(object.OwnerReferences) == 0 {
				refs = append(refs, manifest.Ref{Kind: kind, Namespace: object.Namespace, Name: object.Name})
			}
		}
	}
	return refs, nil
}

func lateness(object *header) int {
	if object.Labels[kube.AppLabel] == kube.NodeProxyApp {
		return 1
	}
	return 0
}

// join lists a few items, and counts the rest.
func join[T any](items []T) string {
	const most = 10
	var names []string
	for _, item := range items[:min(len(items), most)] {
		names = append(names, fmt.Sprint(item))
	}
	if len(items) > most {
		names = append(names, fmt.Sprintf("and %d more", len(items)-most))
	}
	return strings.Join(names, ", ")
}
