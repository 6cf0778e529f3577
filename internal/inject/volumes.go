package inject

import (
	"path"
	"slices"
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

func proxyMounts() []corev1.VolumeMount {
	return []corev1.VolumeMount{
		{Name: tokenVolume, MountPath: path.Dir(bootstrap.TokenFile), ReadOnly: true},
		{Name: rootsVolume, MountPath: path.Dir(bootstrap.RootsFile), ReadOnly: true},
	}
}

// addVolumes adds those that the proxy needs. One that the pod has by the same name takes their place.
func (j *injection) addVolumes() {
	token := corev1.ServiceAccountTokenProjection{
		Audience:          bootstrap.TokenAudience,
		ExpirationSeconds: new(int64(tokenLifetime.Seconds())),
		Path:              path.Base(bootstrap.TokenFile),
	}
	needed := []corev1.Volume{
		{Name: tokenVolume, VolumeSource: corev1.VolumeSource{
			Projected: &corev1.ProjectedVolumeSource{Sources: []corev1.VolumeProjection{{ServiceAccountToken: &token}}},
		}},
		{Name: rootsVolume, VolumeSource: corev1.VolumeSource{
			ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: bootstrap.RootsConfigMap}},
		}},
	}
	for _, volume := range append(needed, j.options.volumes...) {
		if !hasVolume(j.pod, volume.Name) {
			j.pod.Spec.Volumes = append(j.pod.Spec.Volumes, volume)
			j.status.Volumes = append(j.status.Volumes, volume.Name)
		}
	}
}

func hasVolume(pod *corev1.Pod, name string) bool {
	return slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == name })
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
