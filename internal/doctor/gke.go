package doctor

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/clewmesh/clew/internal/install/manifest"
	"github.com/clewmesh/clew/internal/kube"
)

const (
	gkePoolLabel = "cloud.google.com/gke-nodepool"
	gkeBinDir    = "/home/kubernetes/bin"
	// autopilotCapabilities is the constraint by which Autopilot refuses NET_ADMIN.
	autopilotCapabilities = "autogke-default-linux-capabilities"
)

// isGKE goes by a version such as v1.33.2-gke.1240000.
func (e *exam) isGKE() bool { return strings.Contains(e.cluster.Version.GitVersion, "-gke") }

// isAutopilot goes by the names of the nodes, which in a Standard cluster start with gke-.
func (e *exam) isAutopilot() bool {
	nodes, _ := e.nodes() // the check of Kubernetes reports that they cannot be read
	return e.isGKE() && slices.ContainsFunc(nodes, func(n node) bool { return strings.HasPrefix(n.name, "gk3-") })
}

// gcloud returns the remedy that changes this cluster. The context that gcloud writes names it.
func (e *exam) gcloud(verb, flag string) Remedy {
	if parts := strings.Split(e.Context, "_"); len(parts) == 4 && parts[0] == "gke" {
		return fix(command("gcloud", "container", "clusters", verb, parts[3], "--project="+parts[1], "--location="+parts[2], flag))
	}
	return fix(command("gcloud", "container", "clusters", verb, "CLUSTER", "--location=LOCATION", flag)).noting("Fill in CLUSTER and LOCATION, which gcloud container clusters list shows.")
}

func (e *exam) checkGKE(ctx context.Context, c *Check) error {
	if !e.isGKE() {
		return nil
	}
	if c.summarize("a Standard cluster"); e.isAutopilot() {
		c.summarize("an Autopilot cluster")
	}
	c.unable(e.judgeWebhookPort(ctx, c))
	agent, err := e.agent()
	switch {
	case err != nil:
		return err
	case agent == nil:
		return e.judgeNetAdmin(ctx, c)
	case e.isAutopilot():
		c.add(Failed, Autopilot, e.apply(e.withoutAgent()...), "Autopilot lets no DaemonSet write to its nodes, so the node agent cannot run")
		return nil
	}
	if dir := hostPath(agent, manifest.BinVolume); dir != gkeBinDir {
		c.add(Failed, CNIDirectory, e.apply("values.cni.cniBinDir="+gkeBinDir), "the node agent puts its plugin into %s, and GKE looks in %s", dir, gkeBinDir)
	}
	proxy, err := e.nodeProxy()
	if err == nil && proxy != nil {
		err = e.judgePriority(ctx, c, proxy)
	}
	return cmp.Or(err, e.judgePriority(ctx, c, agent))
}

func (e *exam) judgeWebhookPort(ctx context.Context, c *Check) (err error) {
	own := plannedAs[*corev1.Service](e, e.installation.Control())
	service := own
	if e.stage == before && own == nil {
		_, err = e.manifest()
		return err
	} else if e.stage == after {
		if service, err = e.cluster.CoreV1().Services(e.installation.Namespace).Get(ctx, e.installation.Control(), metav1.GetOptions{}); apierrors.IsNotFound(err) {
			return nil // the check of the installation says so
		} else if err != nil {
			return err
		}
	}
	isOpen := func(port int32) bool { return port == 443 || port == 10250 }
	if port := webhookTarget(service); port != 0 && !isOpen(port) {
		remedy := Remedy{Note: fmt.Sprintf("Take out the setting that moves it from %d, or open it in the cluster's firewall rule for its control plane.", kube.WebhookPort)}
		if own != nil && isOpen(webhookTarget(own)) {
			remedy = e.apply()
		}
		c.add(Warning, WebhookPort, remedy, "the webhooks are on the pods' port %d, and a private cluster's API server reaches only 443 and 10250", port)
	}
	return nil
}

// judgeNetAdmin tries istio-init. Whether Autopilot allows it is not to be read anywhere in the cluster.
func (e *exam) judgeNetAdmin(ctx context.Context, c *Check) error {
	injector, err := e.injector()
	if err != nil {
		return err
	}
	switch err := e.tryInjected(ctx, injector, cmp.Or(e.Namespace, metav1.NamespaceDefault)); {
	case says(err, autopilotCapabilities):
		c.summarize("an Autopilot cluster")
		c.add(Failed, Autopilot, e.gcloud("update", "--workload-policies=allow-net-admin"), "Autopilot refuses istio-init, which needs NET_ADMIN")
	case err != nil && e.isAutopilot():
		return fmt.Errorf("trying a pod with a sidecar: %w", err)
	}
	return nil
}

// judgePriority finds a DaemonSet whose pods GKE would refuse: outside kube-system, Kubernetes' own priority
// classes need a quota that names them.
func (e *exam) judgePriority(ctx context.Context, c *Check, set *appsv1.DaemonSet) error {
	class := set.Spec.Template.Spec.PriorityClassName
	if set.Namespace == metav1.NamespaceSystem || !strings.HasPrefix(class, "system-") {
		return nil
	}
	covered := e.stage == before && len(planned[*corev1.ResourceQuota](e)) > 0
	err := kube.Each(ctx, e.cluster.CoreV1().ResourceQuotas(set.Namespace).List, metav1.ListOptions{}, func(quota *corev1.ResourceQuota) {
		for _, scope := range cmp.Or(quota.Spec.ScopeSelector, &corev1.ScopeSelector{}).MatchExpressions {
			covered = covered || scope.ScopeName == corev1.ResourceQuotaScopePriorityClass && scope.Operator == corev1.ScopeSelectorOpIn && slices.Contains(scope.Values, class)
		}
	})
	if err == nil && !covered {
		c.add(Failed, PriorityQuota, e.addQuota(), "GKE refuses the priority class %s of %s in %s, which has no ResourceQuota for it", class, set.Name, set.Namespace)
	}
	return err
}

// addQuota returns the remedy that has the installer make one. A running agent cannot move to kube-system.
func (e *exam) addQuota() Remedy {
	if len(planned[*corev1.ResourceQuota](e)) > 0 {
		return e.apply()
	}
	assignments := []string{"values.global.platform=" + string(kube.GKE)}
	if agent, err := e.agent(); err == nil && agent != nil {
		assignments = append(assignments, "components.cni.namespace="+agent.Namespace)
	}
	return e.apply(assignments...)
}
