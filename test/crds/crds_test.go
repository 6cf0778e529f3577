package crds

import (
	"bufio"
	"errors"
	"flag"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/config/files"
	"github.com/clewmesh/clew/internal/config/validate"
	"github.com/clewmesh/clew/internal/meshtest/configtest"
)

var (
	seed      = flag.Uint64("seed", 1, "the seed of the mutations")
	mutations = flag.Int("mutations", 100, "how many to make of each valid object")
	releases  = flag.String("releases", "", "other releases of Gateway API to download and try, such as v1.0.0,v1.5.1")

	current     release
	readCurrent sync.Once
)

func currentRelease(t *testing.T) release {
	readCurrent.Do(func() { current = readRelease(moduleFolder(t, gatewayAPIModule)) })
	return current
}

// readManifests returns those in a folder that are of a kind that Clew acts on.
func readManifests(t *testing.T, folder string) (all []object) {
	t.Helper()
	placeholders := strings.NewReplacer("{GATEWAY_CLASS_NAME}", "clew", "{GATEWAY_CONTROLLER_NAME}", string(config.ClewController))
	err := filepath.WalkDir(folder, func(path string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(path) != ".yaml" {
			return err
		}
		documents := yaml.NewYAMLReader(bufio.NewReader(strings.NewReader(placeholders.Replace(string(must(os.ReadFile(path)))))))
		for {
			text, err := documents.Read()
			if errors.Is(err, io.EOF) {
				return nil
			}
			var manifest object
			if err := yaml.Unmarshal(must(text, err), &manifest); err != nil {
				return err
			}
			if slices.ContainsFunc(config.GatewayAPIKinds(), func(k config.CustomKind) bool {
				return string(k.Kind.Written()) == typeOf(manifest).kind && strings.HasPrefix(typeOf(manifest).apiVersion, k.Group)
			}) {
				all = append(all, manifest)
			}
		}
	})
	if err != nil || len(all) == 0 {
		t.Fatalf("%s has %d manifests: %v", folder, len(all), err)
	}
	return all
}

// agree holds Clew's verdict on a manifest against the server's, and reports whether that takes it.
func agree(t *testing.T, server release, manifest object) bool {
	t.Helper()
	text := toJSON(manifest)
	flaws := validate.Flaws(slices.Collect(maps.Values(configtest.Read(t, string(text)).Objects))[0])
	stored, refusals := server.create(manifest)
	switch {
	case (len(flaws) == 0) != (len(refusals) == 0):
		t.Errorf("%.1500s\nClew says %v\nthe server says %.600v", text, flaws, refusals.ToAggregate())
	case len(flaws) == 0:
		mustTakeStored(t, stored)
	case !anyInTheSamePlace(flaws, refusals):
		t.Errorf("%.1500s\nClew says %v\nbut elsewhere the server says %.600v", text, flaws, refusals.ToAggregate())
	}
	return len(refusals) == 0
}

// anyInTheSamePlace lets Clew be more exact than the server, which blames all that a CEL rule looks at.
func anyInTheSamePlace(flaws []config.Flaw, refusals field.ErrorList) bool {
	for _, flaw := range flaws {
		for _, refusal := range refusals {
			ours := strings.Join(slices.Collect(flaw.Field.Steps()), ".")
			theirs := strings.Join(slices.Collect(config.Path(refusal.Field).Steps()), ".")
			if refusal.Field == "<nil>" || strings.HasPrefix(ours, theirs) || strings.HasPrefix(theirs, ours) {
				return true
			}
		}
	}
	return false
}

func mustTakeStored(t *testing.T, stored object) {
	t.Helper()
	if flaws := validate.Flaws(must(files.Decode(toJSON(stored)))); len(flaws) > 0 {
		t.Errorf("%.1500s\nis stored, but Clew says %v", toJSON(stored), flaws)
	}
}

func TestClewJudgesGatewayAPIsOwnManifestsAsAServerDoes(t *testing.T) {
	t.Parallel()
	module := moduleFolder(t, gatewayAPIModule)
	for folder, mostlyValid := range map[string]bool{
		filepath.Join(module, "examples"):                 true,
		filepath.Join(module, "hack", "invalid-examples"): false,
		moduleFolder(t, gatewayAPIModule+"/conformance"):  true,
	} {
		manifests, taken := readManifests(t, folder), 0
		for _, manifest := range manifests {
			if agree(t, currentRelease(t), manifest) {
				taken++
			}
		}
		if t.Logf("%d of %d are valid in %s", taken, len(manifests), filepath.Base(folder)); mostlyValid != (2*taken > len(manifests)) {
			t.Error("that is not what the folder is for")
		}
	}
}

func TestClewJudgesMutationsAsAServerDoes(t *testing.T) {
	t.Parallel()
	server, valid := currentRelease(t), readManifests(t, "testdata")
	mutator, taken := newMutator(*seed, valid), 0
	for _, manifest := range valid {
		if !agree(t, server, manifest) {
			t.Fatalf("the server refuses %s", toJSON(manifest))
		}
		for i := 0; i < *mutations && !t.Failed(); i++ {
			if agree(t, server, mutator.mutate(manifest, server.experimental[typeOf(manifest)]().schema)) {
				taken++
			}
		}
	}
	all := len(valid) * *mutations
	if t.Logf("%d of %d mutations are valid", taken, all); !t.Failed() && (taken < all/5 || taken > all*4/5) {
		t.Error("the mutations are too one-sided to show much")
	}
}

func TestClewTakesJustTheVersionsThatAreServed(t *testing.T) {
	t.Parallel()
	server, tried := currentRelease(t), map[string]bool{}
	for _, manifest := range readManifests(t, "testdata") {
		if kind := typeOf(manifest).kind; !tried[kind] {
			tried[kind] = true
			for _, version := range []string{"v1", "v1beta1", "v1alpha3", "v1alpha2", "v1alpha1", "v2"} {
				manifest["apiVersion"] = config.GatewayAPIGroup + "/" + version
				agree(t, server, manifest)
			}
		}
	}
	if len(tried) != len(config.GatewayAPIKinds()) {
		t.Errorf("testdata has only %v", tried)
	}
}

func TestClewTakesWhatOtherReleasesStore(t *testing.T) {
	if *releases == "" {
		t.Skip("-releases names none")
	}
	for version := range strings.SplitSeq(*releases, ",") {
		module := moduleFolder(t, gatewayAPIModule+"@"+version)
		server, valid := readRelease(module), append(readManifests(t, "testdata"), readManifests(t, filepath.Join(module, "examples"))...)
		mutator, taken := newMutator(*seed, valid), 0
		for _, manifest := range valid {
			definition := server.experimental[typeOf(manifest)]
			for i := 0; definition != nil && i < *mutations; i++ {
				if stored, refusals := server.create(mutator.mutate(manifest, definition().schema)); len(refusals) == 0 {
					taken++
					mustTakeStored(t, stored)
				}
			}
		}
		if t.Logf("%s stores %d mutations", version, taken); taken == 0 {
			t.Fail()
		}
	}
}
