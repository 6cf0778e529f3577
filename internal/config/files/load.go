// Package files reads a mesh's configuration from YAML and JSON.
package files

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/suggest"
)

// StandardInput is the path that stands for standard input.
const StandardInput = "-"

const maxFileSize = 128 << 20

// Input says what to read.
type Input struct {
	// Paths are files, folders or StandardInput. Of two definitions of one object, the later wins.
	Paths []string
	// Namespace is that of objects that name none. Empty means "default".
	Namespace string
	// MeshConfig is a file of mesh-wide settings, which wins over any ConfigMap.
	MeshConfig string
	Stdin      io.Reader
}

// Result is what was read.
type Result struct {
	Objects  config.Set
	Findings []config.Finding
}

// Error is input that cannot be read at all.
type Error struct {
	At    config.Position
	Cause string
}

func (e *Error) Error() string { return e.At.String() + ": " + e.Cause }

// Load reads everything, and reports every file that it could not read. An object with a bad field
// is no error: it is returned with its flaws.
func Load(in Input) (Result, error) {
	r := reader{namespace: cmp.Or(in.Namespace, "default"), result: Result{Objects: config.Set{}}}
	var errs []error
	seen := map[string]bool{}
	for _, path := range in.Paths {
		names, err := expand(path)
		errs = append(errs, err)
		for _, name := range names {
			if clean := filepath.Clean(name); !seen[clean] {
				seen[clean] = true
				errs = append(errs, r.file(name, in.Stdin, r.document))
			}
		}
	}
	if in.MeshConfig != "" {
		delete(r.result.Objects, config.MeshRef())
		errs = append(errs, r.file(in.MeshConfig, in.Stdin, r.meshDocument))
	}
	return r.result, errors.Join(errs...)
}

// IsManifest reports whether a file that is found in a folder is read.
func IsManifest(name string) bool {
	return !IsHidden(name) && slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(name)))
}

// IsHidden reports whether a name found in a folder is passed over, as those of editors' and
// version control's own files are.
func IsHidden(name string) bool { return strings.HasPrefix(filepath.Base(name), ".") }

// expand returns the files that a path stands for.
func expand(path string) ([]string, error) {
	if info, err := os.Stat(path); path == StandardInput || err != nil || !info.IsDir() {
		return []string{path}, nil //nolint:nilerr // reading the file reports it
	}
	var names []string
	// The separator has a link to a folder followed.
	root := filepath.Clean(path) + string(filepath.Separator)
	err := filepath.WalkDir(root, func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return unreadable(name, err)
		case entry.IsDir() && name != root && IsHidden(name):
			return filepath.SkipDir
		case !entry.IsDir() && IsManifest(name):
			names = append(names, name)
		}
		return nil
	})
	if err == nil && len(names) == 0 {
		err = &Error{config.Position{File: path}, "this folder holds no .yaml, .yml or .json file"}
	}
	return names, err
}

func (r *reader) file(name string, stdin io.Reader, each func(document) error) error {
	content := stdin
	if name == StandardInput {
		name = "<stdin>"
	} else {
		file, err := os.Open(name)
		if err != nil {
			return unreadable(name, err)
		}
		defer file.Close()
		content = file
	}
	data, err := io.ReadAll(io.LimitReader(content, maxFileSize+1))
	if err != nil {
		return unreadable(name, err)
	}
	if len(data) > maxFileSize {
		return &Error{config.Position{File: name}, fmt.Sprintf("larger than the limit of %d MiB", maxFileSize>>20)}
	}
	return parse(name, data, 0, each)
}

func unreadable(name string, err error) error {
	cause := err.Error()
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		cause = pathErr.Err.Error()
	}
	if errors.Is(err, fs.ErrNotExist) {
		dir, base := filepath.Split(filepath.Clean(name))
		entries, _ := os.ReadDir(cmp.Or(dir, "."))
		siblings := make([]string, len(entries))
		for i, entry := range entries {
			siblings[i] = entry.Name()
		}
		cause = "no such file or folder"
		if meant, ok := suggest.Closest(base, siblings); ok && meant != base {
			cause += fmt.Sprintf("; did you mean %q?", dir+meant)
		}
	}
	return &Error{config.Position{File: name}, cause}
}
