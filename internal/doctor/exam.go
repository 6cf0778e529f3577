package doctor

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/inject"
	"github.com/clewmesh/clew/internal/install"
	"github.com/clewmesh/clew/internal/install/manifest"
	"github.com/clewmesh/clew/internal/install/operator"
	"github.com/clewmesh/clew/internal/kube"
	"github.com/clewmesh/clew/internal/status"
)

// exam is one run, and what its checks share. Each of its functions asks the cluster once, when it is
// first called, and is safe for concurrent use. What they return must not be changed.
type exam struct {
	Options
	cluster   *kube.Cluster
	installer *install.Installer

	stage        stage
	installation kube.Installation
	// doubt is why an installation may have been overlooked, or nil.
	doubt error

	// manifest is what this clew would apply: the request or, once installed, the stored settings.
	manifest func() (*manifest.Manifest, error)
	// upgradable says that clew upgrade would find the installation.
	upgradable func() bool
	injector   func() (inject.Injector, error)
	selectors  func() (selectors, error)
	control    func() (*appsv1.Deployment, error)
	// agent and nodeProxy are their DaemonSets as they are or would be, or nil.
	agent      func() (*appsv1.DaemonSet, error)
	nodeProxy  func() (*appsv1.DaemonSet, error)
	nodes      func() ([]node, error)
	namespaces func() (namespaces, error)
	census     func() (census, error)
	proxies    func() ([]status.Proxy, error)
}

func newExam(ctx context.Context, cluster *kube.Cluster, options Options) (*exam, error) {
	// What the API server thinks of the pods that are only tried is of no use to anybody.
	quiet := rest.CopyConfig(cluster.Config)
	quiet.WarningHandler = rest.NoWarnings{}
	cluster, err := kube.Connect(ctx, quiet)
	if err != nil {
		return nil, err
	}
	installer, err := install.New(cluster.Config, install.Options{Progress: func(string) {}, Warn: func(string) {}})
	if err != nil {
		return nil, err
	}
	e := &exam{Options: options, cluster: cluster, installer: installer}
	e.manifest, e.injector, e.selectors = once(ctx, e.readManifest), once(ctx, e.readInjector), once(ctx, e.readSelectors)
	e.control, e.agent, e.proxies = once(ctx, e.readControl), once(ctx, e.readAgent), once(ctx, e.readProxies)
	e.nodes, e.namespaces, e.census = once(ctx, e.readNodes), once(ctx, e.readNamespaces), once(ctx, e.takeCensus)
	e.nodeProxy = once(ctx, e.readNodeProxy)
	e.upgradable = sync.OnceValue(func() bool {
		_, err := installer.Find(ctx, kube.Revision(e.installation.Revision.String()))
		return err == nil || apierrors.IsForbidden(err) // whoever runs it will have the rights
	})
	if err := e.locate(ctx); err != nil {
		return nil, err
	}
	e.installation.Revision = kube.Revision(e.installation.Revision.String())
	if e.Namespace != "" {
		if _, err := e.namespaces(); apierrors.IsNotFound(err) {
			return nil, fmt.Errorf("there is no namespace %q", e.Namespace)
		}
	}
	return e, nil
}

func once[T any](ctx context.Context, read func(context.Context) (T, error)) func() (T, error) {
	return sync.OnceValues(func() (T, error) { return read(ctx) })
}

// locate finds out whether Clew is installed. Any of three objects will do, since any may be the fault.
func (e *exam) locate(ctx context.Context) error {
	wanted := e.Wanted
	var requested *manifest.Manifest
	if len(e.Request.Files)+len(e.Request.Assignments) > 0 {
		var err error
		if requested, err = e.Request.Manifest(); err != nil {
			return err
		}
		wanted = requested.Installation
		wanted.Revision = kube.Revision(wanted.Revision.String())
	}
	var err error
	e.stage = after
	if e.installation, err = e.installer.Find(ctx, wanted.Revision); err == nil {
		return nil
	}
	e.installation, _ = e.cluster.Find(ctx, wanted) // which, if it fails, returns what was wanted
	core := e.cluster.CoreV1()
	_, settingsErr := core.ConfigMaps(wanted.Namespace).Get(ctx, e.installation.SettingsConfigMap(), metav1.GetOptions{})
	_, serviceErr := core.Services(wanted.Namespace).Get(ctx, e.installation.Control(), metav1.GetOptions{})
	if settingsErr == nil || serviceErr == nil {
		return nil
	}
	if !apierrors.IsNotFound(settingsErr) && !apierrors.IsNotFound(serviceErr) {
		e.doubt = fmt.Errorf("cannot tell whether Clew is installed: %w", settingsErr)
	}
	if requested == nil {
		if wanted.Namespace != config.SystemNamespace {
			e.Request.Assignments = []string{"values.global.istioNamespace=" + wanted.Namespace}
		}
		if requested, err = e.Request.Manifest(); err != nil {
			return err
		}
	}
	e.stage, e.installation = before, requested.Installation
	e.manifest = sync.OnceValues(func() (*manifest.Manifest, error) { return e.build(ctx, requested.Choices) })
	return nil
}

// errSettingsLost is for an installation whose ConfigMap of settings is gone.
var errSettingsLost = errors.New("the installation's settings are missing")

func isLost(err error) bool { return errors.Is(err, errSettingsLost) }

func (e *exam) readManifest(ctx context.Context) (*manifest.Manifest, error) {
	at, name := e.installation.Namespace, e.installation.SettingsConfigMap()
	stored, err := e.cluster.CoreV1().ConfigMaps(at).Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, errSettingsLost
	} else if err != nil {
		return nil, err
	}
	choices, err := operator.Restore("ConfigMap "+at+"/"+name, stored.Data[manifest.ChoicesKey])
	if err != nil {
		return nil, err
	}
	return e.build(ctx, choices)
}

// build returns what clew install would make of some choices in this cluster.
func (e *exam) build(ctx context.Context, choices operator.Choices) (*manifest.Manifest, error) {
	m, err := manifest.Build(choices, e.Request.Release, "")
	if err != nil || m.Node == nil || m.Node.Platform != "" {
		return m, err
	}
	detected, err := e.cluster.Platform(ctx)
	if err != nil {
		return nil, err
	}
	return m.On(detected)
}

// planned returns the manifest's objects of one type, or none if there is no manifest.
func planned[T manifest.Typed](e *exam) (objects []T) {
	if m, err := e.manifest(); err == nil {
		for _, object := range m.Objects {
			if typed, ok := object.Typed.(T); ok {
				objects = append(objects, typed)
			}
		}
	}
	return objects
}

// plannedAs returns the one of them that has a name, or nil.
func plannedAs[T manifest.Typed](e *exam, name string) (none T) {
	for _, object := range planned[T](e) {
		if object.GetName() == name {
			return object
		}
	}
	return none
}

func (e *exam) readInjector(ctx context.Context) (in inject.Injector, err error) {
	if e.stage == after {
		in, err = inject.Installed(ctx, e.cluster.CoreV1(), e.installation)
	} else if _, err = e.manifest(); err == nil {
		err = json.Unmarshal([]byte(plannedAs[*corev1.ConfigMap](e, e.installation.SettingsConfigMap()).Data[kube.InjectionKey]), &in.Settings)
	}
	in.NativeSidecars = kube.HasNativeSidecars(e.cluster.Version.GitVersion)
	return in, err
}

func (e *exam) readSelectors(ctx context.Context) (selectors, error) {
	// It is the installation's own that say which pods are due a sidecar, whatever has become of the live ones.
	if hooks := plannedAs[*admissionv1.MutatingWebhookConfiguration](e, e.installation.Injector()); hooks != nil {
		return newSelectors(hooks.Webhooks)
	}
	live, err := e.cluster.AdmissionregistrationV1().MutatingWebhookConfigurations().Get(ctx, e.installation.Injector(), metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	return newSelectors(live.Webhooks)
}

func (e *exam) readControl(ctx context.Context) (*appsv1.Deployment, error) {
	return e.cluster.AppsV1().Deployments(e.installation.Namespace).Get(ctx, e.installation.Control(), metav1.GetOptions{})
}
