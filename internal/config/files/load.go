// Package files reads a mesh's configuration from YAML and JSON.
package files

import (
	"bytes"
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

// StandardInputName is the file of positions in standard input.
const StandardInputName = "<stdin>"

// MaxFileSize is in bytes.
const MaxFileSize = 128 << 20

// Input says what to read.
type Input struct {
	// Paths are files, folders or StandardInput. Of two definitions of one object, the later wins.
	Paths []string
	// Namespace is that of objects that name none. Empty means "default".
	Namespace string
	// MeshConfig is a file of mesh-wide settings, which wins over any ConfigMap.
	MeshConfig string
	Stdin      io.Reader
	// Texts are read after Paths.
	Texts []Text
	// Memory, unless it is nil, is shared with other loads.
	Memory *Memory
}

// Text is a file that is not on the disk.
type Text struct {
	Name string
	Data []byte
}

// Result is what was read.
type Result struct {
	Objects  config.Set
	Findings []config.Finding
}

// Loader reads an input, as often as it is asked to.
type Loader struct {
	Input
	// readOnce keeps what came from standard input and from pipes.
	readOnce map[string][]byte
}

// NewLoader returns a loader that has read nothing yet.
func NewLoader(in Input) *Loader { return &Loader{in, map[string][]byte{}} }

// Load reads an input once.
func Load(in Input) (Result, error) { return NewLoader(in).Load() }

// Load reads all that it can, and reports every file and document that it could not: see [Failures].
// An object with a bad field is no error: it is returned with its flaws.
func (l *Loader) Load() (Result, error) {
	return l.load(func(r *reader, name string, data []byte) error {
		return new(parser).parseUnless(r.recaller(name), name, data, 0, r.document)
	})
}

// load has each make what it will of every file of manifests.
func (l *Loader) load(each func(r *reader, name string, data []byte) error) (Result, error) {
	r := reader{namespace: cmp.Or(l.Namespace, "default"), memory: l.Memory, result: Result{Objects: config.Set{}}}
	names, err := l.manifests()
	errs := []error{err}
	for _, name := range names {
		errs = append(errs, l.content(name, func(name string, data []byte) error { return each(&r, name, data) }))
	}
	for _, text := range l.Texts {
		errs = append(errs, each(&r, text.Name, text.Data))
	}
	if l.MeshConfig != "" {
		delete(r.result.Objects, config.MeshRef())
		errs = append(errs, l.file(l.MeshConfig, r.meshDocument))
	}
	return r.result, errors.Join(errs...)
}

// Files lists what Load would read now.
func (l *Loader) Files() []string {
	names, _ := l.manifests() // Load reports it
	if l.MeshConfig != "" {
		names = append(names, l.MeshConfig)
	}
	return names
}

func (l *Loader) manifests() (names []string, err error) {
	for _, path := range l.Paths {
		found, failure := expand(path)
		names, err = append(names, found...), errors.Join(err, failure)
	}
	return names, err
}

// IsRead reports whether a file is read when a folder is. name leads to it from there, with slashes.
func IsRead(name string) bool {
	return isManifest(name) && !slices.ContainsFunc(strings.Split(name, "/"), isHidden)
}

// isManifest reports whether a file that is found in a folder is read.
func isManifest(name string) bool {
	return !isHidden(name) && slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(name)))
}

// isHidden reports whether a name found in a folder is passed over, as those of editors' and
// version control's own files are.
func isHidden(name string) bool { return strings.HasPrefix(filepath.Base(name), ".") }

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
		case entry.IsDir() && name != root && isHidden(name):
			return filepath.SkipDir
		case !entry.IsDir() && isManifest(name):
			names = append(names, name)
		}
		return nil
	})
	if err == nil && len(names) == 0 {
		err = &Error{config.Position{File: path}, "this folder holds no .yaml, .yml or .json file"}
	}
	return names, err
}

func (l *Loader) file(name string, each func(document) error) error {
	return l.content(name, func(name string, data []byte) error { return parse(name, data, each) })
}

// content calls use with a file's bytes, and the name by which messages know it.
func (l *Loader) content(name string, use func(name string, data []byte) error) error {
	data, kept := l.readOnce[name]
	var err error
	if !kept {
		data, err = l.read(name)
	}
	if name == StandardInput {
		name = StandardInputName
	}
	switch {
	case err != nil:
		return unreadable(name, err)
	case len(data) > MaxFileSize:
		return &Error{config.Position{File: name}, fmt.Sprintf("larger than the limit of %d MiB", MaxFileSize>>20)}
	}
	return use(name, data)
}

func (l *Loader) read(name string) ([]byte, error) {
	content, again := l.Stdin, false
	var data bytes.Buffer
	if name != StandardInput {
		file, err := os.Open(name)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		info, err := file.Stat()
		if content, again = file, err == nil && info.Mode().IsRegular(); again {
			data.Grow(int(min(info.Size(), MaxFileSize)) + bytes.MinRead)
		}
	}
	_, err := data.ReadFrom(io.LimitReader(content, MaxFileSize+1))
	if err == nil && !again {
		l.readOnce[name] = data.Bytes()
	}
	return data.Bytes(), err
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
