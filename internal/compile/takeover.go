package compile

import (
	"fmt"
	"slices"
	"strings"

	"github.com/clewmesh/clew/internal/config"
)

// takeovers tells of a VirtualService that routes other namespaces' calls to a Service which is not its
// own. Istio allows that, so Clew does. Those in the system's namespace are taken to be meant.
func takeovers(object config.Object) (findings []config.Finding) {
	vs, ok := object.(*config.VirtualService)
	if !ok || vs.Namespace == config.SystemNamespace || !isForSidecars(vs) {
		return nil
	}
	if exportTo := vs.Spec.ExportTo; len(exportTo) > 0 && !slices.ContainsFunc(exportTo, func(name string) bool { return name != "." && name != vs.Namespace }) {
		return nil
	}
	for i, host := range routedHosts(vs) {
		name, isService := strings.CutSuffix(string(host), config.ServiceSuffix)
		if owner := name[strings.LastIndexByte(name, '.')+1:]; isService && owner != vs.Namespace || host.Covers("*.svc."+config.ClusterDomain) {
			findings = append(findings, config.Finding{
				Severity: config.Warning, Reason: config.HostTakenOver, Object: vs.Ref, Field: config.Path("spec.hosts").Index(i),
				Message: fmt.Sprintf(`%s is another namespace's, and this routes it for other namespaces too; exportTo: ["."] keeps it to %s`, host, vs.Namespace),
				Mend:    "limit its exportTo, or move it to the namespace of the Service",
			})
		}
	}
	return findings
}
