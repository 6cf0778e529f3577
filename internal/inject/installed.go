package inject

import (
	"context"
	"encoding/json"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/clewmesh/clew/internal/config/files"
	"github.com/clewmesh/clew/internal/kube"
)

// Installed returns an injector with the settings that an installation keeps in its cluster.
func Installed(ctx context.Context, cluster corev1client.ConfigMapsGetter, installation kube.Installation) (Injector, error) {
	var in Injector
	configMaps := cluster.ConfigMaps(installation.Namespace)
	describe := func(name string) string { return "ConfigMap " + installation.Namespace + "/" + name }

	name := installation.SettingsConfigMap()
	stored, err := configMaps.Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return in, fmt.Errorf("revision %s of Clew is not installed in the namespace %s: there is no %s", installation.Revision, installation.Namespace, describe(name))
	} else if err != nil {
		return in, fmt.Errorf("reading %s: %w", describe(name), err)
	}
	if err := json.Unmarshal([]byte(stored.Data[kube.InjectionKey]), &in.Settings); err != nil {
		return in, fmt.Errorf("%s: the key %s must hold the injector's settings as JSON: %w", describe(name), kube.InjectionKey, err)
	}
	in.Settings.Installation = installation

	name = installation.MeshConfigMap()
	stored, err = configMaps.Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return in, nil
	} else if err != nil {
		return in, fmt.Errorf("reading %s: %w", describe(name), err)
	}
	mesh, err := files.DecodeMesh(describe(name), []byte(stored.Data[kube.MeshKey]))
	if err != nil {
		return in, err
	}
	in.Mesh = mesh.Spec
	return in, nil
}
