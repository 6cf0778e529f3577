package suite

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/config/files"
)

// maxMistakes is how many are told of at once.
const maxMistakes = 20

// Find returns the test files in a folder, to any depth. It passes over names that start with a dot,
// and finds nothing in what is no folder.
func Find(folder string) (names []string, err error) {
	if !isFolder(folder) {
		return nil, nil
	}
	err = fs.WalkDir(os.DirFS(folder), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return fmt.Errorf("%s: %w", folder, err)
		case name != "." && strings.HasPrefix(entry.Name(), "."):
			if entry.IsDir() {
				return fs.SkipDir
			}
		case isTestFile(entry):
			names = append(names, filepath.Join(folder, filepath.FromSlash(name)))
		}
		return nil
	})
	return names, err
}

// LiesIn reports whether a folder itself has a test file. It looks no deeper, since it may be asked of any folder.
func LiesIn(folder string) bool {
	entries, _ := os.ReadDir(folder) // one that cannot be read has none to run
	return slices.ContainsFunc(entries, isTestFile)
}

func isTestFile(entry fs.DirEntry) bool {
	return !entry.IsDir() && !strings.HasPrefix(entry.Name(), ".") && strings.EqualFold(filepath.Ext(entry.Name()), Extension)
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir() && path != files.StandardInput
}

// Load reads files of any name, the test files in folders, and standard input. namespace is that of
// the workloads and routes that they name without one.
func Load(paths []string, namespace string, stdin io.Reader) (tests []*Test, err error) {
	var errs []error
	var names []string
	for _, path := range paths {
		found, err := Find(path)
		if !isFolder(path) {
			found = []string{path}
		} else if len(found) == 0 && err == nil {
			err = &files.Error{At: config.Position{File: path}, Cause: "this folder holds no " + Extension + " file; name a test file that is called otherwise"}
		}
		names, errs = append(names, found...), append(errs, err)
	}
	for i, name := range names {
		if slices.Contains(names[:i], name) {
			continue
		}
		documents, err := files.ReadPlain(name, stdin, files.MaxFileSize)
		if err == nil {
			var more []*Test
			more, err = readFile(name, documents, namespace)
			tests = append(tests, more...)
		}
		errs = append(errs, err)
	}
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	return tests, nil
}

// Parse is [Load] for text that is at hand.
func Parse(name string, text []byte, namespace string) ([]*Test, error) {
	documents, err := files.ParsePlain(name, text)
	if err != nil {
		return nil, err
	}
	return readFile(name, documents, namespace)
}

func readFile(name string, documents []files.Plain, namespace string) (tests []*Test, err error) {
	var mistakes []*files.Error
	for _, plain := range documents {
		root := field{document: &document{Source: plain.Source, namespace: namespace}, json: plain.JSON}
		if hasKnownVersion(root) {
			for _, repeat := range plain.Repeats {
				field{document: root.document, path: repeat.Field}.failf("%s", repeat.Message)
			}
			root.object(keys{"version": func(field) {}, "tests": func(f field) { tests = append(tests, each(f, readTest)...) }}, "tests")
		}
		mistakes = append(mistakes, root.mistakes...)
	}
	count := 0
	for _, test := range tests {
		count += test.requests.count()
	}
	switch file := (config.Position{File: name}); {
	case len(mistakes) > 0:
		return nil, joinMistakes(mistakes)
	case len(tests) == 0:
		return nil, &files.Error{At: file, Cause: "this file has no tests"}
	case count > maxPerFile:
		return nil, &files.Error{At: file, Cause: fmt.Sprintf("its tests make %d requests, over the limit of %d for one file", count, maxPerFile)}
	}
	return tests, nil
}

// hasKnownVersion is asked first, since a newer format's keys would all look like mistakes.
func hasKnownVersion(root field) bool {
	var top map[string]json.RawMessage
	_ = json.Unmarshal(root.json, &top) // what is no map has no version
	version := field{root.document, "version", top["version"]}
	switch {
	case version.json == nil && top["kind"] != nil:
		root.failf("this is a manifest, not a test file; name the mesh's files with -f")
	case version.json == nil:
		root.failf(`a test file must have the line "version: %d", and its list of tests under "tests:"`, Version)
	default:
		number, ok := decode[int](version, fmt.Sprint("the number ", Version))
		if number > Version {
			version.failf("this file is in version %d of the format, and this clew reads up to version %d; upgrade clew", number, Version)
		} else if ok && number < 1 {
			version.mustBe(fmt.Sprint("the number ", Version))
		}
	}
	return len(root.mistakes) == 0
}

func joinMistakes(mistakes []*files.Error) error {
	slices.SortStableFunc(mistakes, func(a, b *files.Error) int {
		return cmp.Or(cmp.Compare(a.At.File, b.At.File), cmp.Compare(a.At.Line, b.At.Line))
	})
	var errs []error
	for _, mistake := range mistakes[:min(len(mistakes), maxMistakes)] {
		errs = append(errs, mistake)
	}
	if more := len(mistakes) - maxMistakes; more > 0 {
		errs = append(errs, fmt.Errorf("and %d more", more))
	}
	return errors.Join(errs...)
}

func readTest(f field) *Test {
	test := &Test{source: f.Source, path: f.path}
	f.object(keys{
		"name":    func(f field) { test.name = f.word() },
		"request": func(f field) { test.requests = readRequests(f) },
		"expect":  func(f field) { test.expect = readExpectation(f) },
	}, "request", "expect")
	if r := test.requests; test.name == "" && r.count() > 0 {
		test.name = fmt.Sprintf("%s from %s", r.urls[0], r.from[0])
	}
	return test
}
