// Package images builds Clew's container images without Docker, as archives or into a registry.
package images

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"

	"github.com/clewmesh/clew/internal/bootstrap"
	"github.com/clewmesh/clew/internal/version"
)

// recipe says what goes into an image.
type recipe struct {
	name string
	// source is the main package that becomes entryPoint.
	source, entryPoint string
	// shell adds BusyBox.
	shell bool
}

func recipes() []recipe {
	return []recipe{
		{name: version.ControlImage, source: "./cmd/clew", entryPoint: "/usr/local/bin/clew"},
		{name: version.ProxyImage, source: "./cmd/clew-proxy", entryPoint: bootstrap.Program},
		{name: version.DebugImage, source: "./cmd/clew-proxy", entryPoint: bootstrap.Program, shell: true},
		{name: version.NodeImage, source: "./cmd/clew-node", entryPoint: "/usr/local/bin/clew-node"},
	}
}

// Options say which images to build, and where they go.
type Options struct {
	// Tag may be empty, for the version that clew reports.
	Hub, Tag      string
	Architectures []string
	// Folder takes the programs, in a folder for each architecture, and the archives.
	Folder   string
	Push     bool
	TrimPath bool
	// Busybox has the folders to find that package in. With ShellOptional, what needs it may be left out.
	Busybox       []string
	ShellOptional bool
}

// UseBusybox takes folders with commas between, as the user names them. With none, it is the
// installed package that counts, if there is one.
func (o *Options) UseBusybox(folders string) {
	o.Busybox, o.ShellOptional = append(strings.FieldsFunc(folders, func(r rune) bool { return r == ',' }), "/"), folders == ""
}

// Publish writes or pushes every image, and prints a line for each. It runs in the root of the checkout.
func Publish(ctx context.Context, o Options, out io.Writer) error { return run(ctx, o, recipes(), out) }

// run builds every image before it publishes any, so that a tag never names half of a release.
func run(ctx context.Context, o Options, recipes []recipe, out io.Writer) error {
	if err := o.check(); err != nil {
		return err
	}
	shells, noShell := o.findShells()
	var leftOut []recipe
	if noShell != nil {
		if leftOut = slices.DeleteFunc(slices.Clone(recipes), func(r recipe) bool { return !r.shell }); len(leftOut) > 0 && !o.ShellOptional {
			return noShell
		}
		recipes = slices.DeleteFunc(slices.Clone(recipes), func(r recipe) bool { return r.shell })
	}
	built := make([][]build, len(recipes))
	for i, r := range recipes {
		for _, architecture := range o.Architectures {
			b, err := r.build(ctx, o, architecture, shells[architecture])
			if err != nil {
				return err
			}
			built[i] = append(built[i], b)
		}
	}
	if o.Tag == "" {
		o.Tag = built[0][0].version.Tag()
	}
	for i, r := range recipes {
		tag, err := o.reference(r.name, o.Tag)
		if err != nil {
			return err
		}
		var result string
		if o.Push {
			result, err = push(ctx, tag, built[i])
		} else {
			result, err = archive(o.archiveOf(r), tag, built[i][0])
		}
		if err != nil {
			return fmt.Errorf("%s: %w", tag, err)
		}
		fmt.Fprintln(out, tag, result)
	}
	for _, r := range leftOut {
		fmt.Fprintf(out, "\n%s is left out, and only debugging needs it: %v.\n", r.name, noShell)
		// That of an earlier build would pass for one of this.
		if err := os.Remove(o.archiveOf(r)); err != nil && !errors.Is(err, os.ErrNotExist) {
			return err
		}
	}
	return nil
}

func (o Options) archiveOf(r recipe) string { return filepath.Join(o.Folder, r.name+".tar") }

// findShells returns one for each architecture, or none: a tag must serve every node that the others do.
func (o Options) findShells() (shells map[string]*busybox, err error) {
	shells = map[string]*busybox{}
	for _, architecture := range o.Architectures {
		if shells[architecture], err = findBusybox(o.Busybox, architecture); err != nil {
			return nil, err
		}
	}
	return shells, nil
}

// check finds what it can before minutes are spent on compiling.
func (o Options) check() error {
	switch {
	case o.Push && o.Hub == version.DefaultHub:
		return errors.New("name the registry to push to, as in HUB=registry.example/mesh")
	case !o.Push && len(o.Architectures) > 1:
		return errors.New("an archive holds one architecture; name one, or push")
	}
	_, err := o.reference(version.ControlImage, o.Tag)
	return err
}

func (o Options) reference(image, tag string) (name.Tag, error) {
	text := strings.TrimSuffix(o.Hub, "/") + "/" + image
	if tag != "" {
		text += ":" + tag
	}
	reference, err := name.NewTag(text)
	if err != nil {
		return reference, fmt.Errorf("%q is not the name of an image: %w", text, err)
	}
	// Kubernetes takes localhost for a registry; this library would push to Docker Hub's user of that name.
	if o.Push && strings.HasPrefix(text, "localhost/") {
		return reference, errors.New("give the port of the registry on localhost, as in HUB=localhost:5000/mesh")
	}
	return reference, nil
}
