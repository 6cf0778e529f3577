package chart

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/clewmesh/clew/internal/install"
	"github.com/clewmesh/clew/internal/install/manifest"
	"github.com/clewmesh/clew/internal/install/operator"
	"github.com/clewmesh/clew/internal/kube"
	"github.com/clewmesh/clew/internal/version"
)

// The stored objects have these in place of the names that users choose. The template "clew.objects" replaces them.
const (
	someNamespace = "the-namespace"
	someRevision  = "the-revision"
	someGateway   = "the-gateway"
)

// variant is some settings that change which objects there are, or their shape.
type variant struct {
	name        string
	assignments []string
}

// part is the objects that one template prints. It is stored once for each combination of its choices.
type part struct {
	name    string
	choices [][]variant
	stages  []manifest.Stage
	// workload starts the names of its main objects.
	workload string
}

func parts() []part {
	revision := []variant{{"default", nil}, {"named", []string{"revision=" + someRevision}}}
	initContainer := variant{"init", nil}
	agent := variant{"agent", []string{"components.cni.enabled=true"}}
	ambient := variant{"ambient", []string{"components.ztunnel.enabled=true"}}
	namespaces := []variant{{"labelled", nil}, {"all", []string{"values.sidecarInjectorWebhook.enableNamespacesByDefault=true"}}}
	platform := []variant{{"any", nil}}
	for _, own := range []kube.Platform{kube.GKE, kube.K3d, kube.K3s, kube.MicroK8s} {
		platform = append(platform, variant{string(own), []string{"values.global.platform=" + string(own)}})
	}
	var direction []variant
	for _, d := range []operator.Direction{operator.Ingress, operator.Egress} {
		gateways := "components." + string(d) + "Gateways[0]."
		direction = append(direction, variant{string(d), []string{"profile=minimal", gateways + "name=" + someGateway, gateways + "enabled=true"}})
	}
	return []part{
		{"definitions", [][]variant{{{"all", nil}}}, []manifest.Stage{manifest.Shared}, kube.ControlApp},
		{"control", [][]variant{revision, {initContainer, agent, ambient}}, []manifest.Stage{manifest.Foundation, manifest.Injection, manifest.ControlPlane}, kube.ControlApp},
		{"webhooks", [][]variant{revision, namespaces}, []manifest.Stage{manifest.Webhook}, "clew"},
		{"agent", [][]variant{revision, {agent, ambient}, platform}, []manifest.Stage{manifest.Nodes}, kube.NodeApp},
		{"proxy", [][]variant{revision, {ambient}, platform}, []manifest.Stage{manifest.NodeProxies}, kube.NodeProxyApp},
		{"gateway", [][]variant{revision, direction}, []manifest.Stage{manifest.Gateways}, someGateway},
	}
}

func combinations(choices [][]variant) []variant {
	if len(choices) == 1 {
		return choices[0]
	}
	var all []variant
	for _, first := range choices[0] {
		for _, rest := range combinations(choices[1:]) {
			all = append(all, variant{first.name + "-" + rest.name, slices.Concat(first.assignments, rest.assignments)})
		}
	}
	return all
}

func (c contents) addObjects() error {
	for _, p := range parts() {
		for _, v := range combinations(p.choices) {
			objects, err := p.objects(v)
			if err != nil {
				return fmt.Errorf("building the chart's %s for %s: %w", p.name, v.name, err)
			}
			if err := addJSON(c, "objects/"+p.name+"/"+v.name+".json", objects); err != nil {
				return err
			}
		}
	}
	return nil
}

// objects are keyed as the templates ask for them: the main ones by kind, the others by kind and name.
func (p part) objects(v variant) (map[string]*unstructured.Unstructured, error) {
	m, err := install.Request{
		Assignments: append([]string{"values.global.istioNamespace=" + someNamespace}, v.assignments...),
		Release:     version.Of(nil), // the templates name every image anew
	}.Manifest()
	if err != nil {
		return nil, err
	}
	objects := map[string]*unstructured.Unstructured{}
	for _, object := range m.Objects {
		key := manifest.RefOf(object).Kind.Kind
		// Helm makes the namespace.
		if !slices.Contains(p.stages, object.Stage) || key == "Namespace" {
			continue
		}
		if !strings.HasPrefix(object.GetName(), p.workload) {
			key += "/" + strings.TrimSuffix(object.GetName(), "-"+someRevision)
		}
		if objects[key] != nil {
			return nil, fmt.Errorf("two objects are known as %s", key)
		}
		if objects[key], err = object.Unstructured(); err != nil {
			return nil, err
		}
	}
	return objects, nil
}
