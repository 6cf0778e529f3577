package check

import (
	"slices"
	"strings"

	"github.com/clewmesh/clew/internal/bootstrap"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/kube"
	"github.com/clewmesh/clew/internal/virtual"
)

func (c *checker) checkJobs() {
	for _, w := range c.cluster.Pods() {
		c.checkExitCodes(w)
	}
	for _, job := range accepted[*config.Job](c) {
		w := &config.Workload{Meta: job.Meta, Spec: job.Spec.Pods}
		if namespace := c.namespaceOf(w); isInjected(w) || namespace != nil && virtual.AsksForSidecar(w, namespace.Labels) {
			c.checkExitCodes(w)
		}
	}
}

// isInjected reports whether a template has Clew's proxy already, as the output of clew inject does.
func isInjected(w *config.Workload) bool { return w.Spec.Annotations[kube.RevisionAnnotation] != "" }

func (c *checker) checkExitCodes(w *config.Workload) {
	if !w.Spec.HasSidecar() || len(w.Spec.UnnamedExitCodes) == 0 {
		return
	}
	var names []string
	for _, container := range slices.Concat(w.Spec.Sizing.Containers, w.Spec.Sizing.InitContainers) {
		if !bootstrap.IsMeshContainer(container.Name) {
			names = append(names, container.Name)
		}
	}
	p := problemf(config.ExitCodeAmbiguous, "names no container, so it also judges the exit codes of the mesh's containers, such as the 137 of a sidecar that is killed")
	if len(names) == 1 {
		p = p.mendf("add containerName: %s", names[0])
	} else if len(names) > 1 {
		p = p.mendf("add containerName, with a rule for each of %s that is meant", strings.Join(names, ", "))
	}
	for _, path := range w.Spec.UnnamedExitCodes {
		c.report(place{w.Ref, path}, p)
	}
}
