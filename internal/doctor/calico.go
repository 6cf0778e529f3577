package doctor

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/clewmesh/clew/internal/kube"
)

const (
	calicoContainer = "calico-node"
	// globalFelix names the FelixConfiguration of every node. Others, such as node.NAME, win over it.
	globalFelix = "default"
)

// felix is what one source says of the settings that bear on a mesh. Each is "" if it does not say.
type felix struct {
	source         string
	bpf, balancing string
}

// over returns the settings of a source that wins over another.
func (f felix) over(weaker felix) felix {
	return felix{f.source, cmp.Or(f.bpf, weaker.bpf), cmp.Or(f.balancing, weaker.balancing)}
}

func (f felix) usesBPF() bool {
	return slices.Contains([]string{"true", "1", "yes", "y", "t"}, strings.ToLower(f.bpf))
}

// balances is true unless it is turned off, since the default is TCP. Only the eBPF data plane does it.
func (f felix) balances() bool { return f.usesBPF() && !strings.EqualFold(f.balancing, "Disabled") }

func (e *exam) checkCalico(ctx context.Context, c *Check) error {
	calico, err := e.networkAgent(ctx, "calico-node, canal")
	if err != nil || calico == nil {
		return err
	}
	resource, stored, err := e.felixConfigurations(ctx)
	if err != nil {
		return err
	}
	operated, err := e.calicoInstallation(ctx)
	if err != nil {
		return err
	}
	environment, balancingVariable := felixEnvironment(calico)
	global := felix{source: globalFelix}
	if i := slices.IndexFunc(stored, func(f felix) bool { return f.source == globalFelix }); i >= 0 {
		global = stored[i]
	} else {
		stored = append(stored, global)
	}

	c.summarize("it does not use eBPF")
	var commands []Command
	for _, own := range stored {
		effective := environment.over(own).over(global).over(operated)
		if effective.usesBPF() {
			c.summarize("eBPF, without connect-time balancing")
		}
		// Nodes' own processes then need the NAT to reach Services.
		const off = `{"spec":{"bpfConnectTimeLoadBalancing":"Disabled","bpfHostNetworkedNATWithoutCTLB":"Enabled"}}`
		var mend Command
		switch {
		case !effective.balances():
			continue
		case environment.balancing != "":
			mend = e.kubectl(calico.Namespace, "set", "env", "daemonset/"+calico.Name, "-c", calicoContainer, balancingVariable+"=Disabled", "FELIX_BPFHOSTNETWORKEDNATWITHOUTCTLB=Enabled")
		case own.balancing != "":
			mend = e.kubectl("", "patch", resource.String(), own.source, "--type=merge", "-p", off)
		default:
			mend = e.kubectl("", "patch", resource.String(), globalFelix, "--type=merge", "-p", off)
		}
		if !slices.Contains(commands, mend) {
			commands = append(commands, mend)
		}
	}
	for chunk := range slices.Chunk(commands, maxNamed) {
		c.summarize("eBPF, with connect-time balancing")
		c.add(Failed, SocketBalancing, fix(chunk...), "Calico balances when a pod connects, %s", hiddenAddress)
	}
	return nil
}

// felixConfigurations reads them through Calico's own API if that is served, since writes should go there.
func (e *exam) felixConfigurations(ctx context.Context) (schema.GroupResource, []felix, error) {
	var failure error
	for _, api := range []schema.GroupVersion{{Group: "projectcalico.org", Version: "v3"}, {Group: "crd.projectcalico.org", Version: "v1"}} {
		resource := api.WithResource("felixconfigurations")
		var all []felix
		if failure = kube.Each(ctx, e.cluster.Dynamic.Resource(resource).List, metav1.ListOptions{}, func(item *unstructured.Unstructured) {
			f := felix{source: item.GetName()}
			f.balancing, _, _ = unstructured.NestedString(item.Object, "spec", "bpfConnectTimeLoadBalancing")
			if on, set, _ := unstructured.NestedBool(item.Object, "spec", "bpfEnabled"); set {
				f.bpf = strconv.FormatBool(on)
			}
			all = append(all, f)
		}); failure == nil {
			return resource.GroupResource(), all, nil
		}
	}
	return schema.GroupResource{}, nil, fmt.Errorf("listing Calico's FelixConfigurations: %w", failure)
}

// calicoInstallation returns what Tigera's operator, if there is one, makes of its Installation.
func (e *exam) calicoInstallation(ctx context.Context) (felix, error) {
	installations := schema.GroupVersionResource{Group: "operator.tigera.io", Version: "v1", Resource: "installations"}
	stored, err := e.cluster.Dynamic.Resource(installations).Get(ctx, "default", metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return felix{}, nil
	} else if err != nil {
		return felix{}, err
	}
	plane, _, _ := unstructured.NestedString(stored.Object, "spec", "calicoNetwork", "linuxDataplane")
	return felix{bpf: strconv.FormatBool(plane == "BPF")}, nil
}

// felixEnvironment returns what calico-node's variables say, which wins over every resource, and the
// name of the one for balancing. Felix reads their names without case.
func felixEnvironment(calico *appsv1.DaemonSet) (f felix, balancingVariable string) {
	for _, container := range calico.Spec.Template.Spec.Containers {
		for _, variable := range container.Env {
			switch name := strings.ToUpper(variable.Name); {
			case container.Name != calicoContainer:
			case name == "FELIX_BPFENABLED":
				f.bpf = variable.Value
			case name == "FELIX_BPFCONNECTTIMELOADBALANCING":
				f.balancing, balancingVariable = variable.Value, variable.Name
			}
		}
	}
	return f, balancingVariable
}
