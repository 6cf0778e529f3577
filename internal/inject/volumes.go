package inject

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/clewmesh/clew/internal/bootstrap"
)

// The proxy's volumes have Istio's names, which admission policies list.
const (
	tokenVolume = "istio-token"
	rootsVolume = "istiod-ca-cert"
)

const tokenLifetime = 12 * time.Hour

// lowPortsSysctl is the first port on which a process may listen without root. Kubernetes counts it as safe.
const lowPortsSysctl = "net.ipv4.ip_unprivileged_port_start"

// CredentialMounts put [CredentialVolumes] where a proxy reads them.
func CredentialMounts() []corev1.VolumeMount {
	return []corev1.VolumeMount{
		{Name: tokenVolume, MountPath: path.Dir(bootstrap.TokenFile), ReadOnly: true},
		{Name: rootsVolume, MountPath: path.Dir(bootstrap.RootsFile), ReadOnly: true},
	}
}

// CredentialVolumes hold a proxy's token and the roots that it trusts.
func CredentialVolumes() []corev1.Volume {
	token := corev1.ServiceAccountTokenProjection{
		Audience:          bootstrap.TokenAudience,
		ExpirationSeconds: new(int64(tokenLifetime.Seconds())),
		Path:              path.Base(bootstrap.TokenFile),
	}
	return []corev1.Volume{
		{Name: tokenVolume, VolumeSource: corev1.VolumeSource{
			Projected: &corev1.ProjectedVolumeSource{Sources: []corev1.VolumeProjection{{ServiceAccountToken: &token}}},
		}},
		{Name: rootsVolume, VolumeSource: corev1.VolumeSource{
			ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: bootstrap.RootsConfigMap}},
		}},
	}
}

// addVolumes adds those that the proxy needs. One that the pod has by the same name takes their place.
func (j *injection) addVolumes() {
	has := map[string]bool{}
	for _, volume := range j.pod.Spec.Volumes {
		has[volume.Name] = true
	}
	for _, volume := range slices.Concat(CredentialVolumes(), j.options.grpcVolumes(), j.options.volumes) {
		if !has[volume.Name] {
			has[volume.Name] = true
			j.pod.Spec.Volumes = append(j.pod.Spec.Volumes, volume)
			j.status.Volumes = append(j.status.Volumes, volume.Name)
		}
	}
}

func (j *injection) addPullSecrets() {
	for _, name := range j.Settings.ImagePullSecrets {
		if secret := (corev1.LocalObjectReference{Name: name}); !slices.Contains(j.pod.Spec.ImagePullSecrets, secret) {
			j.pod.Spec.ImagePullSecrets = append(j.pod.Spec.ImagePullSecrets, secret)
			j.status.ImagePullSecrets = append(j.status.ImagePullSecrets, name)
		}
	}
}

// allowLowPorts lets a gateway listen on ports such as 80 and 443. A pod may not change the host's network.
func (j *injection) allowLowPorts() {
	spec := &j.pod.Spec
	if spec.HostNetwork || spec.SecurityContext != nil && slices.ContainsFunc(spec.SecurityContext.Sysctls, isLowPortsSysctl) {
		return
	}
	if spec.SecurityContext == nil {
		spec.SecurityContext = &corev1.PodSecurityContext{}
	}
	spec.SecurityContext.Sysctls = append(spec.SecurityContext.Sysctls, corev1.Sysctl{Name: lowPortsSysctl, Value: "0"})
	j.record.LowPorts = true
}

func isLowPortsSysctl(s corev1.Sysctl) bool { return s.Name == lowPortsSysctl }

func parseVolumes(text string) ([]corev1.Volume, error) {
	return parseNamed(text, func(v *corev1.Volume) *string { return &v.Name })
}

func parseMounts(text string) ([]corev1.VolumeMount, error) {
	mounts, err := parseNamed(text, func(m *corev1.VolumeMount) *string { return &m.Name })
	for _, mount := range mounts {
		if mount.MountPath == "" {
			return nil, fmt.Errorf("%.63q has no mountPath", mount.Name)
		}
	}
	return mounts, err
}

// parseNamed reads the two forms that Istio takes: a JSON object by name, and a list of named objects.
func parseNamed[T any](text string, name func(*T) *string) (items []T, err error) {
	if strings.HasPrefix(strings.TrimSpace(text), "[") {
		err = fromJSON(text, &items)
	} else {
		var byName map[string]T
		err = fromJSON(text, &byName)
		for _, key := range slices.Sorted(maps.Keys(byName)) {
			item := byName[key]
			*name(&item) = cmp.Or(*name(&item), key)
			items = append(items, item)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("it must be a JSON object with an entry for each volume: %w", err)
	}
	if slices.ContainsFunc(items, func(item T) bool { return *name(&item) == "" }) {
		return nil, errors.New("each entry needs a name")
	}
	return items, nil
}
