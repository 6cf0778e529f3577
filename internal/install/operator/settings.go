package operator

import (
	"cmp"
	"embed"
	"encoding/json"
	"fmt"
	"slices"

	meshv1 "istio.io/api/mesh/v1alpha1"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/config/files"
	"github.com/clewmesh/clew/internal/install/tree"
	"github.com/clewmesh/clew/internal/kube"
	"github.com/clewmesh/clew/internal/suggest"
)

//go:embed profiles
var profiles embed.FS

// Profiles returns the names that profile may have.
func Profiles() []string { return []string{"ambient", "default", "demo", "minimal"} }

// Settings are a user's choices over their profile, checked and typed.
type Settings struct {
	Spec
	Installation kube.Installation
	// Mesh is what the control plane will read, and MeshTree the same as the user wrote it.
	Mesh     *meshv1.MeshConfig
	MeshTree *tree.Node
	// Gateways are those that are enabled.
	Gateways []EnabledGateway
	// Node is nil without the node agent.
	Node *NodeAgent
	// Ambient is nil unless ambient mode is on.
	Ambient *Ambient

	// Choices are those that the settings came from, with no guesses left in them.
	Choices Choices
	// Source knows where each field of Spec was written.
	Source *tree.Node
	// Warnings name the settings that have no effect.
	Warnings []tree.Note
}

// Settle checks the choices and lays them over their profile. detected is the cluster's platform, which
// counts unless the choices name one. Its error names every bad setting.
func (c Choices) Settle(detected kube.Platform) (*Settings, error) {
	var notes tree.Notes
	chosen := c.clone()
	tree.Check[Spec](chosen, &notes)
	for _, path := range meshPaths {
		if mesh := chosen.Get(path); mesh != nil {
			tree.DecodeMessage(mesh, &meshv1.MeshConfig{}, path, &notes)
		}
	}
	merged := readProfile(chosen.Get("profile"), &notes)
	if err := notes.Err(); err != nil {
		return nil, err
	}
	merged.Merge(chosen)
	s := &Settings{Choices: Choices{chosen}, Source: merged}
	if err := json.Unmarshal(merged.JSON(), &s.Spec); err != nil {
		return nil, fmt.Errorf("reading the settings: %w", err)
	}
	s.Installation = kube.Installation{
		Namespace: cmp.Or(s.Components.Pilot.Namespace, s.Values.Global.Namespace, config.SystemNamespace),
		Revision:  kube.Revision(cmp.Or(s.Values.Revision, s.Revision, string(kube.DefaultRevision))),
	}
	s.findGateways()
	s.settleAmbient()
	s.placeNodeAgent(detected)
	s.settleMesh(&notes)
	judge{s, &notes}.all()
	if err := notes.Err(); err != nil {
		return nil, err
	}
	s.Warnings = tree.Sorted(notes.Warnings)
	return s, nil
}

// readProfile returns the profile that a setting names, over the default one. name may be nil.
func readProfile(name *tree.Node, notes *tree.Notes) *tree.Node {
	profile := mustReadProfile("default")
	switch {
	case name == nil || name.Kind != tree.String || name.Text == "":
	case slices.Contains(Profiles(), name.Text):
		profile.Merge(mustReadProfile(name.Text))
	default:
		notes.Failf(name.At, "profile", "Clew has the profiles ambient, default, demo and minimal, not %q%s", name.Text, suggest.Hint(name.Text, Profiles()))
	}
	return profile
}

func mustReadProfile(name string) *tree.Node {
	file, err := profiles.ReadFile("profiles/" + name + ".yaml")
	if err != nil {
		panic(err)
	}
	documents, err := files.ParsePlain(name, file)
	if err != nil {
		panic(err)
	}
	profile, err := tree.Parse(documents[0].JSON, profileSource(name))
	if err != nil {
		panic(err)
	}
	return profile
}

// profileSource gives no lines, since users have no file to find them in.
type profileSource string

func (p profileSource) Position(config.Path) config.Position {
	return config.Position{File: "profile " + string(p)}
}

// EnabledGateway is a gateway to install. Its name and namespace are filled in.
type EnabledGateway struct {
	Gateway
	Direction Direction
	Values    GatewayValues
	// Path leads to the gateway's item in Spec.
	Path config.Path
}

// Direction is the way in which a gateway's traffic goes.
type Direction string

// The directions.
const (
	Ingress Direction = "ingress"
	Egress  Direction = "egress"
)

// Role is the value of the label "istio", by which Gateway resources select such a gateway.
func (d Direction) Role() string { return string(d) + "gateway" }

// DefaultName is that of a gateway with no other, and the value of every such gateway's label "app".
func (d Direction) DefaultName() string { return "istio-" + d.Role() }

// ValuesPath leads to the values of every such gateway.
func (d Direction) ValuesPath() config.Path { return config.Path("values.gateways." + d.DefaultName()) }

func (s *Settings) findGateways() {
	add := func(direction Direction, gateways []Gateway, values GatewayValues) {
		for i, gateway := range gateways {
			// As in Istio, values can turn gateways on, but not off.
			if isFalse(gateway.Enabled) && !isTrue(values.Enabled) {
				continue
			}
			gateway.Name = cmp.Or(gateway.Name, values.Name, direction.DefaultName())
			gateway.Namespace = cmp.Or(gateway.Namespace, s.Values.Global.Namespace, s.Installation.Namespace)
			path := config.Path("components." + direction + "Gateways").Index(i)
			s.Gateways = append(s.Gateways, EnabledGateway{gateway, direction, values, path})
		}
	}
	add(Ingress, s.Components.IngressGateways, s.Values.Gateways.Ingress)
	add(Egress, s.Components.EgressGateways, s.Values.Gateways.Egress)
}

// WantsDefinitions reports whether the CRDs are to be installed.
func (s *Settings) WantsDefinitions() bool {
	return !isFalse(s.Components.Base.Enabled) && !isFalse(s.Values.Base.Definitions)
}

// ImageHub returns the hub that the user chose for all images, or "".
func (s *Settings) ImageHub() string { return cmp.Or(s.Values.Global.Hub, s.Hub) }

// ImageTag returns the tag that the user chose for all images, or "".
func (s *Settings) ImageTag() string { return cmp.Or(s.Values.Global.Tag, s.Tag) }

func isTrue(b *bool) bool  { return b != nil && *b }
func isFalse(b *bool) bool { return b != nil && !*b }
