package compile

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/clewmesh/clew/internal/config/files"
	"github.com/clewmesh/clew/internal/meshtest/configtest"
	"github.com/clewmesh/clew/internal/meshtest/meshgen"
)

// eachEmptied calls try while each value below one is null, and while it is empty. The shape of a path has
// no indexes, and one that is among tried is passed over.
func eachEmptied(value any, shape string, tried map[string]bool, try func()) {
	visit := func(step string, child any, set func(any)) {
		eachEmptied(child, shape+step, tried, try)
		if tried[shape+step] {
			return
		}
		tried[shape+step] = true
		empties := []any{nil, ""}
		switch child.(type) {
		case map[string]any:
			empties = []any{nil, map[string]any{}}
		case []any:
			empties = []any{nil, []any{}, []any{nil}, []any{map[string]any{}}}
		}
		for _, empty := range empties {
			set(empty)
			try()
		}
		set(child)
	}
	switch value := value.(type) {
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			visit("."+key, value[key], func(to any) { value[key] = to })
		}
	case []any:
		for i := range value {
			visit("[]", value[i], func(to any) { value[i] = to })
		}
	}
}

// soundMeshes returns generated ones, those of the conformance cases, and one around each object that
// validation's own cases call sound. Those have the rarer fields.
func soundMeshes(t *testing.T) (meshes []string) {
	eachFile := func(pattern string, use func(text string)) {
		paths, _ := filepath.Glob(pattern)
		if len(paths) == 0 {
			t.Fatal("no file is like", pattern)
		}
		for _, path := range paths {
			text, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			use(string(text))
		}
	}
	for seed := range uint64(9) {
		meshes = append(meshes, meshgen.OfAnyKind(seed).YAML())
	}
	eachFile("../../test/conformance/testdata/explain/*/config.yaml", func(text string) { meshes = append(meshes, text) })
	twins := regexp.MustCompile(`«(.*?)¦.*?»`)
	eachFile("../config/validate/testdata/*.txt", func(text string) {
		var heading []string
		for line := range strings.SplitSeq(twins.ReplaceAllString(text, "$1"), "\n") {
			if strings.HasPrefix(line, "= ") {
				heading = strings.SplitN(line, " ", 4)
			} else if _, part, ok := strings.Cut(line, "  "); ok && line[0] != '#' {
				object := configtest.Object(heading[1], "it", strings.Replace(heading[3], "…", part, 1))
				meshes = append(meshes, strings.Join([]string{configtest.App("a"), sharedDoor, object}, "\n---\n"))
			}
		}
	})
	return meshes
}

func TestNoEmptyEntryOrFieldCrashesTheCompiler(t *testing.T) {
	tried, refused, taken := map[string]bool{}, 0, 0
	for _, mesh := range soundMeshes(t) {
		documents, err := files.Parse("mesh", []byte(mesh))
		if err != nil {
			t.Fatal(err)
		}
		compiler, sound := New(), configtest.Read(t, mesh).Objects
		for _, document := range documents {
			var object map[string]any
			if err := json.Unmarshal(document.JSON, &object); err != nil {
				t.Fatal(err)
			}
			eachEmptied(object["spec"], fmt.Sprint(object["apiVersion"], object["kind"]), tried, func() {
				text, _ := json.Marshal(object)
				defer func() {
					if problem := recover(); problem != nil {
						t.Fatalf("%v, for %s", problem, text)
					}
				}()
				objects := maps.Clone(sound)
				for ref, emptied := range configtest.Read(t, string(text)).Objects {
					objects[ref] = emptied
					if compileAsAReplica(t, compiler, objects); compiler.objects[ref].indexed == emptied {
						taken++
					} else {
						refused++
					}
				}
			})
		}
	}
	if taken < 200 || refused < 200 {
		t.Errorf("only %d objects were taken, and %d refused", taken, refused)
	}
}
