package inject

import (
	"fmt"
	"path"
	"slices"

	"istio.io/api/label"
	corev1 "k8s.io/api/core/v1"

	"github.com/clewmesh/clew/internal/bootstrap"
)

// What a proxyless pod's containers share, under Istio's names.
const (
	xdsVolume  = "istio-xds"
	dataVolume = "istio-data"
	// istioCertsVolume is a third that only Istio's injector mounts in the app.
	istioCertsVolume = "workload-certs"
)

func grpcVariables() []corev1.EnvVar {
	return []corev1.EnvVar{
		{Name: bootstrap.GRPCSecurityVariable, Value: "true"},
		{Name: bootstrap.GRPCVariable, Value: path.Join(bootstrap.GRPCFolder, bootstrap.GRPCFile)},
	}
}

// grpcVolumes are in memory, so that the workload's key is on no disk.
func (o *options) grpcVolumes() (volumes []corev1.Volume) {
	for _, mount := range o.grpcMounts() {
		volumes = append(volumes, corev1.Volume{Name: mount.Name, VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{Medium: corev1.StorageMediumMemory}}})
	}
	return volumes
}

// grpcMounts returns the agent's, or none unless the pod is proxyless.
func (o *options) grpcMounts() []corev1.VolumeMount {
	if !o.proxyless {
		return nil
	}
	return []corev1.VolumeMount{{Name: dataVolume, MountPath: bootstrap.CertificatesFolder}, {Name: xdsVolume, MountPath: bootstrap.GRPCFolder}}
}

// pointAppsAtTheAgent has their gRPC find its bootstrap file and certificates. What a container sets itself wins.
func (j *injection) pointAppsAtTheAgent() {
	for _, app := range apps(j.pod) {
		if app.Init && !j.options.native {
			continue // it starts before the agent does
		}
		for _, ours := range grpcVariables() {
			switch own, set := variable(app.Container, ours.Name); {
			case !set:
				app.Env = append(app.Env, ours)
				put(&j.record.Variables, app.Name, append(j.record.Variables[app.Name], ours.Name))
			case own != ours.Value:
				j.warn(app.path.Field("env"), fmt.Sprintf("container %s sets its own %s, so its gRPC may pass the mesh by", app.Name, ours.Name))
			}
		}
		for _, ours := range j.options.grpcMounts() {
			switch i := slices.IndexFunc(app.VolumeMounts, func(m corev1.VolumeMount) bool { return path.Clean(m.MountPath) == ours.MountPath }); {
			case i < 0:
				ours.ReadOnly = true
				app.VolumeMounts = append(app.VolumeMounts, ours)
				put(&j.record.Mounts, app.Name, append(j.record.Mounts[app.Name], ours.MountPath))
			case app.VolumeMounts[i].Name != ours.Name:
				j.refuse(app.path.Field("volumeMounts").Index(i), fmt.Sprintf("container %s has a volume of its own at %s, where its gRPC must find the agent's files", app.Name, ours.MountPath))
			}
		}
	}
}

// guessGRPC stands in for the record of a pod that either injector has made proxyless.
func (t *traces) guessGRPC(pod *corev1.Pod) {
	if !slices.Contains(volumesOfTheProxy(pod), xdsVolume) {
		return
	}
	for _, app := range apps(pod) {
		put(&t.record.Variables, app.Name, []string{bootstrap.GRPCVariable, bootstrap.GRPCSecurityVariable})
		for _, mount := range app.VolumeMounts {
			if slices.Contains([]string{xdsVolume, dataVolume, istioCertsVolume}, mount.Name) {
				put(&t.record.Mounts, app.Name, append(t.record.Mounts[app.Name], mount.MountPath))
			}
		}
	}
	// Its author alone gives a proxyless pod this label.
	t.record.Labels = slices.DeleteFunc(t.record.Labels, func(name string) bool { return name == label.SecurityTlsMode.Name })
}

func (t *traces) removeMounts(pod *corev1.Pod) {
	for _, app := range apps(pod) {
		app.VolumeMounts = slices.DeleteFunc(app.VolumeMounts, func(m corev1.VolumeMount) bool { return slices.Contains(t.record.Mounts[app.Name], m.MountPath) })
	}
}
