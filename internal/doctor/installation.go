package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/clewmesh/clew/internal/install"
	"github.com/clewmesh/clew/internal/install/manifest"
	"github.com/clewmesh/clew/internal/kube"
)

// checkPlan has the installer look for reasons against the request, as it does before it changes anything.
func (e *exam) checkPlan(ctx context.Context, c *Check) error {
	m, err := e.manifest()
	if err = cmp.Or(e.doubt, err); err != nil {
		return err
	}
	_, err = e.installer.Plan(ctx, m, false)
	if _, unread := errors.AsType[*apierrors.StatusError](err); unread || ctx.Err() != nil {
		return err
	} else if err == nil {
		c.summarize("the cluster would take all %d objects", len(m.Objects))
		return nil
	}
	c.summarize("clew install would refuse")
	remedy := e.installBeside(ctx, m)
	for line := range strings.Lines(err.Error()) {
		c.add(Failed, InstallRefused, remedy, "%s", strings.TrimSpace(line))
	}
	return nil
}

// installBeside returns the least change of the request that the installer has nothing against, if there is one.
func (e *exam) installBeside(ctx context.Context, m *manifest.Manifest) Remedy {
	const ownRevision, noGateway = kube.Revision("clew"), "profile=minimal"
	for _, try := range []struct {
		revision    kube.Revision
		assignments []string
	}{
		{e.installation.Revision, []string{noGateway}},
		{e.installation.Revision, []string{"components.cni.namespace=" + metav1.NamespaceSystem}},
		{ownRevision, nil},
		{ownRevision, []string{noGateway}},
	} {
		choices, err := m.Choices.WithAssignments(try.assignments)
		if err != nil {
			continue
		}
		if other, err := e.build(ctx, choices.WithRevision(try.revision)); err == nil && (other.Ambient == nil) == (m.Ambient == nil) {
			if plan, err := e.installer.Plan(ctx, other, false); err == nil && plan.Before == "" {
				return fix(e.installCommand(try.revision, try.assignments))
			}
		}
	}
	return Remedy{}
}

// checkObjects looks for each object that the stored settings call for.
func (e *exam) checkObjects(ctx context.Context, c *Check) error {
	m, err := e.manifest()
	if isLost(err) {
		c.summarize("its settings are missing")
		c.add(Failed, ObjectMissing, e.apply(), "the cluster lacks ConfigMap %s/%s", e.installation.Namespace, e.installation.SettingsConfigMap())
		return nil
	} else if err != nil {
		return err
	}
	exists, errs := make([]bool, len(m.Objects)), make([]error, len(m.Objects))
	inParallel(len(m.Objects), func(i int) { exists[i], errs[i] = e.installer.Exists(ctx, manifest.RefOf(m.Objects[i])) })
	var missing []manifest.Ref
	for i, object := range m.Objects {
		if !exists[i] && errs[i] == nil {
			missing = append(missing, manifest.RefOf(object))
		}
	}
	c.summarize("%d of its %d objects are there", len(where(exists, func(is bool) bool { return is })), len(m.Objects))
	if len(missing) > 0 {
		c.add(e.failedUnlessOtherRelease(), ObjectMissing, e.apply(), "the cluster lacks %s", some(missing))
	}
	return cmp.Or(errs...)
}

// failedUnlessOtherRelease is the result for a difference from this clew's manifest, which another
// release need not share.
func (e *exam) failedUnlessOtherRelease() Result {
	if e.isOtherRelease() {
		return Warning
	}
	return Failed
}

func (e *exam) checkControlPlane(ctx context.Context, c *Check) error {
	ready, wanted, err := e.judgeDeployment(ctx, c, e.installation.Namespace, e.installation.Control())
	if err == nil {
		c.summarize("%d of %s ready", ready, count(wanted, "replica"))
	}
	return err
}

func (e *exam) checkGateways(ctx context.Context, c *Check) error {
	if _, err := e.manifest(); err != nil {
		return err
	}
	var states []string
	for _, gateway := range planned[*appsv1.Deployment](e) {
		if gateway.Labels[manifest.GatewayLabel] == "" {
			continue
		}
		ready, wanted, err := e.judgeDeployment(ctx, c, gateway.Namespace, gateway.Name)
		if err != nil {
			return err
		}
		states = append(states, fmt.Sprintf("%s has %d of %s ready", gateway.Name, ready, count(wanted, "replica")))
	}
	c.Summary = some(states)
	return nil
}

// judgeDeployment adds a finding if one of the installation's Deployments is not all ready.
func (e *exam) judgeDeployment(ctx context.Context, c *Check, namespace, name string) (ready, wanted int, err error) {
	live, err := e.cluster.AppsV1().Deployments(namespace).Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		c.add(Failed, NotReady, e.apply(), "there is no Deployment %s/%s", namespace, name)
		return 0, 0, nil
	} else if err != nil {
		return 0, 0, err
	}
	wanted = int(*cmp.Or(live.Spec.Replicas, new(int32(1))))
	ready = min(int(live.Status.AvailableReplicas), wanted)
	if wanted == 0 {
		c.add(Failed, NotReady, e.mendDeployment(live, install.Rollout{}), "%s is scaled to no replicas", name)
		return 0, 0, nil
	}
	rollout, err := e.installer.Rollout(ctx, deploymentRef(namespace, name))
	if err != nil || rollout.Done {
		return ready, wanted, err
	}
	result := Warning // while others serve, and it may only be starting
	if ready == 0 || rollout.Hopeless {
		result = Failed
	}
	c.add(result, NotReady, e.mendDeployment(live, rollout), "%s: %s", name, rollout.Why)
	return ready, wanted, nil
}

func deploymentRef(namespace, name string) manifest.Ref {
	return manifest.Ref{Kind: appsv1.SchemeGroupVersion.WithKind("Deployment"), Namespace: namespace, Name: name}
}

// mendDeployment returns the remedy for one that is not ready.
func (e *exam) mendDeployment(live *appsv1.Deployment, rollout install.Rollout) Remedy {
	target, image := "deployment/"+live.Name, live.Spec.Template.Spec.Containers[0].Image
	own := plannedAs[*appsv1.Deployment](e, live.Name)
	switch {
	case live.Spec.Replicas != nil && *live.Spec.Replicas == 0:
		replicas := int32(1)
		if own != nil && own.Spec.Replicas != nil {
			replicas = max(replicas, *own.Spec.Replicas)
		}
		return fix(e.kubectl(live.Namespace, "scale", target, fmt.Sprintf("--replicas=%d", replicas)))
	case live.Spec.Paused:
		return fix(e.kubectl(live.Namespace, "rollout", "resume", target))
	case rollout.Hopeless && own != nil && !slices.EqualFunc(own.Spec.Template.Spec.Containers, live.Spec.Template.Spec.Containers, runsAlike):
		return e.apply()
	case strings.Contains(rollout.Why, imagePullBackOff):
		return fix(pushImages(splitImage(image))).noting("Run that in your clone of Clew, or name other images with clew upgrade --set hub=HUB --set tag=TAG.")
	case rollout.Hopeless:
		return Remedy{Inspect: e.kubectl(live.Namespace, "logs", "-l", metav1.FormatLabelSelector(live.Spec.Selector), "--prefix")}
	}
	return Remedy{Inspect: e.kubectl(live.Namespace, "describe", "pods", "-l", metav1.FormatLabelSelector(live.Spec.Selector))}
}

func runsAlike(a, b corev1.Container) bool { return a.Image == b.Image && slices.Equal(a.Args, b.Args) }
