// Package manifest turns an installation's settings into its objects. It needs no cluster.
package manifest

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apiextensions "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/install/crd"
	"github.com/clewmesh/clew/internal/install/operator"
	"github.com/clewmesh/clew/internal/install/tree"
	"github.com/clewmesh/clew/internal/kube"
	"github.com/clewmesh/clew/internal/version"
)

// Manifest is all that an installation consists of.
type Manifest struct {
	Installation kube.Installation
	// Objects are in the order of their stages.
	Objects []Object
	// Choices are those that it was built from.
	Choices operator.Choices
	// Image is the control plane's, and Pinned says that its tag is the user's choice, not the release's.
	Image  string
	Pinned bool
	// Warnings name the settings that have no effect.
	Warnings []tree.Note
	// Node says where the node agent goes, and is nil if there is none.
	Node *operator.NodeAgent
	// Ambient is nil unless ambient mode is on.
	Ambient *operator.Ambient

	release version.Info
}

// Build returns the installation that some choices describe, with a release's images unless they name
// others, and for the platform that was detected unless they name one. Its error names every bad setting.
func Build(choices operator.Choices, release version.Info, detected kube.Platform) (*Manifest, error) {
	settings, err := choices.Settle(detected)
	if err != nil {
		return nil, err
	}
	b := &builder{Settings: settings, release: release, notes: tree.Notes{Warnings: settings.Warnings}}
	m := &Manifest{Installation: settings.Installation, Choices: settings.Choices, Node: settings.Node, Ambient: settings.Ambient, release: release}
	m.Image, m.Pinned = b.controlImage()
	// Every gateway would repeat what is wrong with the injector's settings.
	injector := b.injector()
	if err := b.notes.Err(); err != nil {
		return nil, err
	}
	m.Objects = slices.Concat(b.shared(), b.controlPlane(injector), b.nodeAgent(), b.nodeProxy())
	for _, gateway := range settings.Gateways {
		m.Objects = append(m.Objects, b.gateway(gateway, injector)...)
	}
	if err := b.notes.Err(); err != nil {
		return nil, err
	}
	slices.SortStableFunc(m.Objects, func(a, b Object) int { return cmp.Compare(a.Stage, b.Stage) })
	m.Warnings = tree.Sorted(b.notes.Warnings)
	return m, nil
}

// On returns the same installation for a cluster whose platform has been detected.
func (m *Manifest) On(detected kube.Platform) (*Manifest, error) {
	return Build(m.Choices, m.release, detected)
}

// Stage returns the objects of one stage.
func (m *Manifest) Stage(stage Stage) []Object {
	return slices.DeleteFunc(slices.Clone(m.Objects), func(o Object) bool { return o.Stage != stage })
}

// builder goes on past a bad setting, so that one run reports them all.
type builder struct {
	*operator.Settings
	release version.Info
	notes   tree.Notes
}

func (b *builder) failf(path config.Path, format string, args ...any) {
	b.notes.Failf(b.Source.Position(path), path, format, args...)
}

// check notes the error, if there is one, of applying the setting at a path.
func (b *builder) check(path config.Path, err error) {
	if err != nil {
		b.failf(path, "%v", err)
	}
}

func (b *builder) ignore(path config.Path, why string) {
	b.notes.Ignore(b.Source.Position(path), path, why)
}

func (b *builder) shared() (objects []Object) {
	namespaces := []string{b.Installation.Namespace}
	for _, gateway := range b.Gateways {
		if !slices.Contains(namespaces, gateway.Namespace) {
			namespaces = append(namespaces, gateway.Namespace)
		}
	}
	// Kubernetes' own is always there, and never Clew's to label.
	if b.Node != nil && b.Node.Namespace != metav1.NamespaceSystem && !slices.Contains(namespaces, b.Node.Namespace) {
		namespaces = append(namespaces, b.Node.Namespace)
	}
	for _, name := range namespaces {
		objects = append(objects, Object{Typed: withKind(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}})})
	}
	if b.WantsDefinitions() {
		for _, kind := range crd.Kinds() {
			definition := kind.Definition()
			definition.SetGroupVersionKind(apiextensions.SchemeGroupVersion.WithKind("CustomResourceDefinition"))
			objects = append(objects, Object{Typed: definition})
		}
	}
	for _, object := range objects {
		object.SetLabels(map[string]string{kube.ManagerLabel: kube.Manager})
	}
	return objects
}

// claim marks a component's objects as this revision's. It comes last, so that no setting can undo it.
func (b *builder) claim(objects []Object, component config.Path) []Object {
	revision := b.Installation.Revision.String()
	for i, object := range objects {
		object.SetLabels(merged(object.GetLabels(), map[string]string{
			kube.ManagerLabel: kube.Manager, OwnerLabel: revision, kube.RevisionLabel: revision, "app.kubernetes.io/part-of": "clew",
		}))
		if b.Choices.Sets(component) {
			objects[i].settings = b.Source.Get(component)
		}
	}
	return objects
}

// image returns a reference. name may be a whole one already, and hub and tag may be empty.
func (b *builder) image(hub, name, tag string) string {
	if strings.Contains(name, "/") {
		return name
	}
	return cmp.Or(hub, b.ImageHub(), version.DefaultHub) + "/" + name + ":" + cmp.Or(tag, b.ImageTag(), b.release.Tag())
}

// imageName returns the name at a path, unless that is of one of Istio's programs.
func (b *builder) imageName(path config.Path, chosen, istios, ours string) string {
	if name := chosen[strings.LastIndexByte(chosen, '/')+1:]; name[:strings.IndexAny(name+":", ":@")] == istios {
		b.ignore(path, "it names Istio's image")
		return ours
	}
	return cmp.Or(chosen, ours)
}

// merged returns a new map, in which later layers win. It is nil if they are all empty.
func merged(layers ...map[string]string) (all map[string]string) {
	for _, layer := range layers {
		if all == nil && len(layer) > 0 {
			all = map[string]string{}
		}
		maps.Copy(all, layer)
	}
	return all
}

func texts(scalars map[string]tree.Scalar) map[string]string {
	all := make(map[string]string, len(scalars))
	for key, value := range scalars {
		all[key] = string(value)
	}
	return all
}
