package catalog

import (
	"encoding/json"
	"fmt"

	"google.golang.org/protobuf/encoding/protojson"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/yaml"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/config/files"
)

// List returns an object's YAML, with a field marked. One that has no text to show, as in a cluster, is
// written out from what is known of it, and its listing has no File. A Secret is an error.
func List(objects config.Set, ref config.Ref, field config.Path) (config.Listing, error) {
	object := objects[ref]
	switch {
	case ref.Kind == config.KindSecret:
		return config.Listing{}, fmt.Errorf("the contents of %s are never shown", ref)
	case object == nil:
		return config.Listing{}, fmt.Errorf("there is no %s", ref)
	}
	if listing := listingOf(object.Metadata().Source, field); listing.Lines != nil {
		return listing, nil
	}
	text, err := writeOut(object)
	if err != nil {
		return config.Listing{}, fmt.Errorf("writing %s as YAML: %w", ref, err)
	}
	documents, err := files.Parse("", text)
	if err != nil {
		return config.Listing{}, fmt.Errorf("reading %s back: %w", ref, err)
	}
	return listingOf(documents[0].Source, field), nil
}

func listingOf(source config.Source, field config.Path) config.Listing {
	if quotable, ok := source.(config.Quotable); ok {
		return quotable.Listing(field)
	}
	return config.Listing{}
}

// manifest has no annotations, in which kubectl keeps a copy of all the rest.
type manifest struct {
	Kind     config.Kind `json:"kind"`
	Metadata struct {
		Name      string            `json:"name"`
		Namespace string            `json:"namespace,omitempty"`
		Labels    map[string]string `json:"labels,omitempty"`
	} `json:"metadata"`
	Spec json.RawMessage `json:"spec,omitempty"`
}

type servicePort struct {
	Name        string             `json:"name,omitempty"`
	AppProtocol string             `json:"appProtocol,omitempty"`
	Port        uint32             `json:"port"`
	TargetPort  intstr.IntOrString `json:"targetPort,omitzero"`
}

type serviceSpec struct {
	ExternalName string            `json:"externalName,omitempty"`
	Selector     map[string]string `json:"selector,omitempty"`
	Ports        []servicePort     `json:"ports,omitempty"`
}

func writeOut(object config.Object) (_ []byte, err error) {
	meta := object.Metadata()
	out := manifest{Kind: meta.Kind.Written()}
	out.Metadata.Name, out.Metadata.Namespace, out.Metadata.Labels = meta.Name, meta.Namespace, meta.Labels
	if service, ok := object.(*config.Service); ok {
		spec := serviceSpec{ExternalName: service.Spec.ExternalName, Selector: service.Spec.Selector}
		for _, port := range service.Spec.Ports {
			spec.Ports = append(spec.Ports, servicePort{port.Name, port.AppProtocol, port.Number, port.Target})
		}
		out.Spec, err = json.Marshal(spec)
	} else if message := object.Message(); message != nil {
		out.Spec, err = protojson.Marshal(message)
	} else if meta.Kind.IsGatewayAPIOrIngress() {
		out.Spec, err = object.SpecJSON()
	}
	switch {
	case err != nil:
		return nil, err
	case meta.Kind == config.KindMeshConfig:
		return yaml.JSONToYAML(out.Spec)
	}
	return yaml.Marshal(out)
}
