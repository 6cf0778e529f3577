package inject

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/clewmesh/clew/internal/bootstrap"
)

// proxyVariables are what has an app use its sidecar as an HTTP proxy. Clients differ in the case that they read.
func proxyVariables() []corev1.EnvVar {
	const ownPod = "localhost,127.0.0.1,::1"
	sidecar := fmt.Sprint("http://127.0.0.1:", bootstrap.OutboundPort)
	return []corev1.EnvVar{
		{Name: "HTTP_PROXY", Value: sidecar}, {Name: "http_proxy", Value: sidecar},
		{Name: "HTTPS_PROXY", Value: sidecar}, {Name: "https_proxy", Value: sidecar},
		{Name: "NO_PROXY", Value: ownPod}, {Name: "no_proxy", Value: ownPod},
	}
}

// pointAppsAtTheSidecar sets the variables. One that a container sets itself wins, in both of its spellings.
func (j *injection) pointAppsAtTheSidecar() {
	for _, app := range apps(j.pod) {
		if app.Init && !j.options.native {
			continue // it starts before the sidecar does
		}
		own, theirs := slices.Clone(app.Env), []string(nil)
		for _, ours := range proxyVariables() {
			switch i := slices.IndexFunc(own, func(v corev1.EnvVar) bool { return strings.EqualFold(v.Name, ours.Name) }); {
			case i < 0:
				app.Env = append(app.Env, ours)
				put(&j.record.Variables, app.Name, append(j.record.Variables[app.Name], ours.Name))
			case own[i].Value != ours.Value && !slices.Contains(theirs, own[i].Name):
				theirs = append(theirs, own[i].Name)
			}
		}
		if len(theirs) > 0 {
			j.warn(app.path.Field("env"), fmt.Sprintf("container %s sets its own %s, so its requests may bypass the sidecar, which is an explicit proxy", app.Name, strings.Join(theirs, " and ")))
		}
	}
}

// guessVariables stands in for the record of a pod with an explicit proxy that has lost it.
func (t *traces) guessVariables(pod *corev1.Pod) {
	for _, ours := range proxyVariables() {
		for _, app := range apps(pod) {
			put(&t.record.Variables, app.Name, append(t.record.Variables[app.Name], ours.Name))
		}
	}
}

// removeVariables takes out those that were added, unless the author has changed them since.
func (t *traces) removeVariables(pod *corev1.Pod) {
	for _, app := range apps(pod) {
		app.Env = slices.DeleteFunc(app.Env, func(v corev1.EnvVar) bool {
			return slices.Contains(t.record.Variables[app.Name], v.Name) && slices.Contains(append(proxyVariables(), grpcVariables()...), v)
		})
	}
}
