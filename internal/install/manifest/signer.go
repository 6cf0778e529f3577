package manifest

import (
	"errors"

	corev1 "k8s.io/api/core/v1"

	"github.com/clewmesh/clew/internal/signer"
)

// signerSettings reads what the control plane will find in its environment, since its rights depend on
// that. It also refuses roots that the control plane would.
func (w *workload) signerSettings(env []corev1.EnvVar) signer.Settings {
	settings, err := signer.ReadSettings(func(name string) string { return w.plainVariable(env, name) })
	if bad, ok := errors.AsType[*signer.SettingError](err); ok {
		w.check(w.variablePath(bad.Variable), err)
	}
	for _, name := range []string{signer.NameVariable, signer.DomainVariable, signer.ApproveVariable} {
		if err == nil && !settings.On() && findVariable(env, name) >= 0 {
			w.ignore(w.variablePath(name), signer.ExternalCAVariable+" is not set")
		}
	}
	_, err = signer.ReadAnchors(w.Mesh)
	w.check("meshConfig.caCertificates", err)
	return settings
}
