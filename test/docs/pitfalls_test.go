package docs_test

import (
	"io/fs"
	"os"
	"regexp"
	"strings"
	"testing"
)

// testFunctions returns the names of all the repository's.
func testFunctions(t *testing.T, tree fs.FS) map[string]bool {
	t.Helper()
	declaration, names := regexp.MustCompile(`(?m)^func (Test\w+)\(`), map[string]bool{}
	err := fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && name != "." && strings.HasPrefix(entry.Name(), "."):
			return fs.SkipDir
		case strings.HasSuffix(name, "_test.go"):
			for _, found := range declaration.FindAllStringSubmatch(readPage(t, tree, name), -1) {
				names[found[1]] = true
			}
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return names
}

func TestEachKnownFaultNamesTestsThatExist(t *testing.T) {
	tree := os.DirFS(repository)
	exists, mention, faults := testFunctions(t, tree), regexp.MustCompile(`\bTest[A-Z]\w*`), 0
	for line := range strings.Lines(readPage(t, tree, "docs/pitfalls.md")) {
		names := mention.FindAllString(line, -1)
		if strings.HasPrefix(line, "| ") && !strings.HasPrefix(line, "| The fault |") && !strings.HasPrefix(line, "| ---") {
			if faults++; len(names) == 0 {
				t.Errorf("no test is named in: %s", line)
			}
		}
		for _, name := range names {
			if !exists[name] {
				t.Errorf("there is no %s", name)
			}
		}
	}
	if faults == 0 {
		t.Error("the page has no rows")
	}
}
