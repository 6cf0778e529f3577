package debug

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/clewmesh/clew/internal/bootstrap"
	"github.com/clewmesh/clew/internal/inject"
	"github.com/clewmesh/clew/internal/kube"
	"github.com/clewmesh/clew/internal/suggest"
	"github.com/clewmesh/clew/internal/version"
)

// keeper is the container's own process, beside which the user's command runs. Kubernetes cannot stop an
// ephemeral container, so it ends itself: when its input closes, which is when clew ends in whatever way,
// or if nobody has sent it a line within two minutes. It waits in the background to hear of a signal.
const keeper = `trap 'exit 0' TERM; exec 3<&0; { timeout 120 head -n 1 && cat; } <&3 >/dev/null & wait $!`

// containerFor returns one that passes the PodSecurity level restricted.
func containerFor(pod *corev1.Pod, policy corev1.PullPolicy, request Request) (corev1.EphemeralContainer, error) {
	app, err := appOf(pod, request.Target)
	if err != nil {
		return corev1.EphemeralContainer{}, err
	}
	// With the app's user it may look at the app's processes and files.
	own, shared := cmp.Or(app.SecurityContext, &corev1.SecurityContext{}), cmp.Or(pod.Spec.SecurityContext, &corev1.PodSecurityContext{})
	security := &corev1.SecurityContext{
		RunAsUser:                ordinary(cmp.Or(own.RunAsUser, shared.RunAsUser)),
		RunAsGroup:               ordinary(cmp.Or(own.RunAsGroup, shared.RunAsGroup)),
		RunAsNonRoot:             new(true),
		AllowPrivilegeEscalation: new(false),
		Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
	}
	if shared.SeccompProfile == nil {
		security.SeccompProfile = &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault}
	}
	return corev1.EphemeralContainer{
		TargetContainerName: request.Target,
		EphemeralContainerCommon: corev1.EphemeralContainerCommon{
			Name:            version.DebugImage + "-" + rand.String(5),
			Image:           request.Image,
			ImagePullPolicy: policy,
			Command:         []string{"sh", "-c", keeper},
			Env:             slices.DeleteFunc(slices.Clone(app.Env), func(v corev1.EnvVar) bool { return !proxyVariable.MatchString(v.Name) }),
			Stdin:           true,
			StdinOnce:       true,
			SecurityContext: security,
		},
	}, nil
}

// proxyVariable matches those that lead a client to the sidecar, where nothing captures its connections.
var proxyVariable = regexp.MustCompile(`(?i)^(https?|all|grpc|no)_proxy$`)

// ordinary returns a user or a group unless it is root's, or the proxy's, whose connections are not captured.
func ordinary(id *int64) *int64 {
	if id == nil || *id == 0 || *id == bootstrap.ProxyUser {
		return new(int64(bootstrap.DebugUser))
	}
	return id
}

// appOf returns the container that the new one takes after: the target, or else kubectl's default.
func appOf(pod *corev1.Pod, target string) (*corev1.Container, error) {
	if target != "" && named(target, pod.Spec.Containers, pod.Spec.InitContainers) == nil {
		var names []string
		for _, c := range pod.Spec.Containers {
			names = append(names, c.Name)
		}
		return nil, fmt.Errorf("the pod %s has no container %q%s", nameOf(pod), target, cmp.Or(suggest.Hint(target, names), "; it has "+strings.Join(names, ", ")))
	}
	apps := slices.DeleteFunc(slices.Concat(pod.Spec.Containers, pod.Spec.InitContainers), func(c corev1.Container) bool { return bootstrap.IsMeshContainer(c.Name) })
	if len(apps) == 0 {
		return &corev1.Container{}, nil // a gateway
	}
	return cmp.Or(named(cmp.Or(target, pod.Annotations["kubectl.kubernetes.io/default-container"]), apps), &apps[0]), nil
}

// debugImage returns that of the installation that serves a proxy. For a user who may not read its
// settings, it is the one that lies beside the proxy's own.
func debugImage(ctx context.Context, cluster *kube.Cluster, proxy *corev1.Container) (string, error) {
	var settings bootstrap.Proxy
	if json.Unmarshal([]byte(proxySettings(proxy)), &settings) == nil {
		service, rest, _ := strings.Cut(settings.ControlPlane, ".")
		namespace, _, _ := strings.Cut(rest, ".")
		revision := kube.Revision(strings.TrimPrefix(strings.TrimPrefix(service, kube.ControlApp), "-"))
		installed, err := inject.Installed(ctx, cluster.CoreV1(), kube.Installation{Namespace: namespace, Revision: revision})
		if err == nil && installed.Settings.DebugImage != "" {
			return installed.Settings.DebugImage, nil
		}
	}
	if parts := clewsImage.FindStringSubmatch(proxy.Image); parts != nil {
		return parts[1] + version.DebugImage + parts[2], nil
	}
	return "", fmt.Errorf("the debug image cannot be told from the sidecar's, which is %s; name it with --image", proxy.Image)
}

// ambientImage returns the debug image of the installation that serves an ambient pod, and how it is pulled.
func ambientImage(ctx context.Context, cluster *kube.Cluster, pod *corev1.Pod, namespace string) (string, corev1.PullPolicy, error) {
	installed, err := inject.Installed(ctx, cluster.CoreV1(), kube.Installation{Namespace: namespace, Revision: kube.Revision(pod.Annotations[kube.CapturedAnnotation])})
	if err != nil {
		return "", "", fmt.Errorf("%w; name the debug image with --image, or the control plane's namespace with --istio-namespace", err)
	}
	return installed.Settings.DebugImage, installed.Settings.ImagePullPolicy, nil
}

// clewsImage takes the hub and the tag out of a proxy's image. A digest would be of no use for another.
var clewsImage = regexp.MustCompile(`^(.*/)(?:` + version.ProxyImage + `|` + version.DebugImage + `)(:[\w.-]+)(?:@.*)?$`)
