package manifest

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/clewmesh/clew/internal/kube"
)

func TestTheNodeAgentIsPlacedByPlatform(t *testing.T) {
	const (
		usual = "istio-system /opt/cni/bin /etc/cni/net.d"
		k3s   = "istio-system /var/lib/rancher/k3s/data/cni /var/lib/rancher/k3s/agent/etc/cni/net.d"
	)
	for _, c := range []struct {
		detected          kube.Platform
		component, values string
		want              string
	}{
		{want: usual},
		{detected: kube.GKE, want: "kube-system /home/kubernetes/bin /etc/cni/net.d"},
		{detected: kube.GKE, component: "namespace: cni", want: "cni /home/kubernetes/bin /etc/cni/net.d with a quota, in a new namespace"},
		{detected: kube.K3s, want: k3s},
		{detected: kube.K3d, want: "istio-system /bin /var/lib/rancher/k3s/agent/etc/cni/net.d"},
		{detected: kube.MicroK8s, want: "istio-system /var/snap/microk8s/current/opt/cni/bin /var/snap/microk8s/current/args/cni-network"},
		{detected: kube.GKE, values: "global: {platform: k3s}", want: k3s},
		{detected: kube.K3s, values: "global: {platform: default}", want: usual},
		{detected: kube.K3s, values: "cni: {cniBinDir: /opt/cni/bin, cniConfDir: /etc/cni/net.d}", want: usual},
	} {
		m, err := mustBuild(t, fmt.Sprintf("{profile: minimal, components: {cni: {enabled: true, %s}}, values: {%s}}", c.component, c.values)).On(c.detected)
		if err != nil {
			t.Fatal(err)
		}
		var got []string
		for _, path := range []string{"metadata.namespace", "POD.volumes[0].hostPath.path", "POD.volumes[1].hostPath.path"} {
			got = append(got, field(t, m, "DaemonSet/clew-node "+path).Text)
		}
		if field(t, m, "ResourceQuota/clew-node spec.scopeSelector.matchExpressions[0].values[0]").Text == "system-node-critical" {
			got = append(got, "with a quota,")
		}
		if got[0] != "istio-system" && field(t, m, "Namespace/"+got[0]+" kind").Text != "" {
			got = append(got, "in a new namespace")
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
		if stored, _ := m.Choices.Store(); c.detected != "" && strings.Contains(stored, "platform: "+string(c.detected)) {
			t.Errorf("what was detected is stored as the user's choice:\n%s", stored)
		}
	}
}

func TestTheNodeAgentCanChangeNoPod(t *testing.T) {
	var rights []string
	for _, object := range mustBuild(t, "profile: ambient").Stage(Nodes) {
		switch role := object.Typed.(type) {
		case *rbacv1.Role:
			t.Errorf("it has the role %s too", role.Name)
		case *rbacv1.ClusterRole:
			for _, rule := range role.Rules {
				rights = append(rights, fmt.Sprint(rule.Verbs, rule.Resources, rule.ResourceNames))
			}
		}
	}
	want := []string{"[list watch] [pods] []", "[create] [events] []", "[get] [daemonsets] [clew-node]", "[list watch] [namespaces] []", "[list watch] [runtimeclasses] []"}
	if diff := cmp.Diff(want, rights); diff != "" {
		t.Error(diff)
	}
}

func TestOnlyInAmbientModeMayTheControlPlanePatchPods(t *testing.T) {
	for spec, want := range map[string]bool{"components: {cni: {enabled: true}}": false, "profile: ambient": true} {
		rules := string(field(t, mustBuild(t, spec), "ClusterRole/clew-control rules").JSON())
		if got := strings.Contains(rules, `"resources":["pods"],"verbs":["patch"]`); got != want {
			t.Errorf("with %s, it has the rules %s", spec, rules)
		}
	}
}
