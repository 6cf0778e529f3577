package manifest

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/clewmesh/clew/internal/config"
)

// plainVariable returns the value of a variable on which the control plane's rights depend, or "".
func (w *workload) plainVariable(env []corev1.EnvVar, name string) string {
	i := findVariable(env, name)
	if i < 0 {
		return ""
	}
	if env[i].ValueFrom != nil {
		w.failf(w.variablePath(name), "%s needs a plain value, since the control plane's rights depend on it", name)
	}
	return env[i].Value
}

// variablePath returns the setting that gives a variable its value.
func (w *workload) variablePath(name string) config.Path {
	if i := findVariable(w.k8s.Env, name); i >= 0 {
		return w.setting("env").Index(i)
	}
	return w.valuesPath.Field("env").Field(name)
}

func findVariable(env []corev1.EnvVar, name string) int {
	return slices.IndexFunc(env, func(v corev1.EnvVar) bool { return v.Name == name })
}
