package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/clewmesh/clew/internal/kube"
	"github.com/clewmesh/clew/internal/printable"
)

const (
	// maxFindings is how many a check reports, unless all are asked for.
	maxFindings = 10
	// maxMessage bounds a message, which may quote the cluster.
	maxMessage = 600
)

// Report is what an examination found. Its JSON is a contract with users' scripts.
type Report struct {
	// Result is the worst of the checks'.
	Result    Result `json:"result"`
	Installed bool   `json:"installed"`
	// Installation is the one that was found, or else the one that would be made.
	Installation kube.Installation `json:"installation"`
	Checks       []Check           `json:"checks"`
}

// Result is how a check came out.
type Result string

// The results, from best to worst.
const (
	OK Result = "ok"
	// Warning is for what works today.
	Warning Result = "warning"
	// Unknown is for what could not be found out.
	Unknown Result = "unknown"
	Failed  Result = "failed"
)

func (r Result) rank() int { return slices.Index([]Result{OK, Warning, Unknown, Failed}, r) }

func worse(a, b Result) Result {
	if b.rank() > a.rank() {
		return b
	}
	return a
}

// Name is a check's.
type Name string

// The checks.
const (
	Kubernetes   Name = "kubernetes"
	Version      Name = "version"
	Installation Name = "installation"
	Permissions  Name = "permissions"
	GKE          Name = "gke"
	Calico       Name = "calico"
	Cilium       Name = "cilium"
	Certificates Name = "certificates"
	ControlPlane Name = "control-plane"
	Injector     Name = "injector"
	Validator    Name = "validator"
	NodeAgent    Name = "node-agent"
	NodeProxy    Name = "node-proxy"
	PodSecurity  Name = "pod-security"
	Gateways     Name = "gateways"
	Sidecars     Name = "sidecars"
	Ambient      Name = "ambient"
	Proxies      Name = "proxies"
)

// Check is one subject of a report.
type Check struct {
	Name   Name   `json:"name"`
	Result Result `json:"result"`
	// Summary says what was seen, be it good or bad.
	Summary string `json:"summary"`
	// Findings has the worst first, and Omitted counts those beyond the limit.
	Findings []Finding `json:"findings,omitempty"`
	Omitted  int       `json:"omitted,omitzero"`
}

// Finding is one fault, or one thing that could not be found out.
type Finding struct {
	Result  Result `json:"result"`
	Reason  Reason `json:"reason"`
	Message string `json:"message"`
	Remedy

	// restart holds the workloads whose restart mends it, until it is known how each is restarted.
	restart []workload
}

// Remedy is what to do about a finding.
type Remedy struct {
	// Fix mends it, when run in order. It is empty where no command can.
	Fix []Command `json:"fix,omitempty"`
	// Inspect shows more of the cause, and changes nothing.
	Inspect Command `json:"inspect,omitempty"`
	// Note is what to know before running the commands, or what to do in their place.
	Note string `json:"note,omitempty"`
}

func fix(commands ...Command) Remedy { return Remedy{Fix: commands} }

// noting returns the remedy with a sentence added to its note.
func (r Remedy) noting(format string, args ...any) Remedy {
	if sentence := fmt.Sprintf(format, args...); !strings.Contains(r.Note, sentence) {
		r.Note = strings.TrimSpace(r.Note + " " + sentence)
	}
	return r
}

// Reason names a kind of finding. docs/doctor.md lists them.
type Reason string

// The reasons.
const (
	Forbidden  Reason = "Forbidden"
	NotChecked Reason = "NotChecked"

	KubernetesTooOld Reason = "KubernetesTooOld"
	NoNativeSidecars Reason = "NoNativeSidecars"
	VersionSkew      Reason = "VersionSkew"
	RightsMissing    Reason = "RightsMissing"
	InstallRefused   Reason = "InstallRefused"
	ObjectMissing    Reason = "ObjectMissing"

	SocketBalancing Reason = "SocketBalancing"
	BPFMasquerade   Reason = "BPFMasquerade"
	CNIExclusive    Reason = "CNIExclusive"
	CNIDirectory    Reason = "CNIDirectory"
	PriorityQuota   Reason = "PriorityQuota"
	WebhookPort     Reason = "WebhookPort"
	Autopilot       Reason = "Autopilot"

	CAUnusable          Reason = "CAUnusable"
	CANotInUse          Reason = "CANotInUse"
	CertificateExpiring Reason = "CertificateExpiring"

	NotReady       Reason = "NotReady"
	WebhookFailing Reason = "WebhookFailing"
	WebhookChanged Reason = "WebhookChanged"
	PodsHeld       Reason = "PodsHeld"
	PodsRefused    Reason = "PodsRefused"

	SidecarMissing Reason = "SidecarMissing"
	ProxyOutdated  Reason = "ProxyOutdated"
	ProxyNotSynced Reason = "ProxyNotSynced"

	AmbientOff    Reason = "AmbientOff"
	NotCaptured   Reason = "NotCaptured"
	BothModes     Reason = "BothModes"
	ProbesBlocked Reason = "ProbesBlocked"
)

func (c *Check) summarize(format string, args ...any) { c.Summary = fmt.Sprintf(format, args...) }

func (c *Check) add(result Result, reason Reason, remedy Remedy, format string, args ...any) {
	message := printable.Cut(fmt.Sprintf(format, args...), maxMessage)
	c.Findings = append(c.Findings, Finding{Result: result, Reason: reason, Message: message, Remedy: remedy})
}

// unable notes, once for each cause, that some of the check could not be made. err may be nil.
func (c *Check) unable(err error) {
	if err == nil {
		return
	}
	reason, remedy := NotChecked, Remedy{}
	if apierrors.IsForbidden(err) {
		reason = Forbidden
	} else if errors.Is(err, context.DeadlineExceeded) {
		remedy.Note = "A longer --timeout may help."
	}
	if message := printable.Cut(err.Error(), maxMessage); !slices.ContainsFunc(c.Findings, func(f Finding) bool { return f.Message == message }) {
		c.add(Unknown, reason, remedy, "%s", message)
	}
}

// conclude orders and bounds the findings, and gives the check its result.
func (c *Check) conclude(all bool) {
	slices.SortStableFunc(c.Findings, func(a, b Finding) int { return cmp.Compare(b.Result.rank(), a.Result.rank()) })
	if !all && len(c.Findings) > maxFindings {
		c.Findings, c.Omitted = c.Findings[:maxFindings], len(c.Findings)-maxFindings
	}
	if c.Result = OK; len(c.Findings) > 0 {
		c.Result = c.Findings[0].Result
	}
	if c.Result == Unknown && c.Summary == "" {
		c.Summary = "could not be checked"
	}
}

// holdRestarts warns against giving up pods that run for pods that cannot start.
func (c *Check) holdRestarts(obstacle Name) {
	for i := range c.Findings {
		if f := &c.Findings[i]; len(f.restart) > 0 && len(f.Fix) > 0 {
			f.Remedy = f.noting("Mend %s first, or the new pods may not start.", obstacle)
		}
	}
}

// count returns "1 pod" or "2 pods".
func count(n int, noun string) string {
	switch {
	case n == 1:
		return "1 " + noun
	case noun == "proxy":
		return fmt.Sprintf("%d proxies", n)
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// some lists a few items, and counts the rest.
func some[T any](items []T) string {
	const most = 4
	var names []string
	for i, item := range items {
		if i == most-1 && len(items) > most {
			return fmt.Sprintf("%s and %d more", strings.Join(names, ", "), len(items)-i)
		}
		names = append(names, fmt.Sprint(item))
	}
	return strings.Join(names, ", ")
}
