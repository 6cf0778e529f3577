package main

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/clewmesh/clew/internal/version"
	"github.com/clewmesh/clew/tools/internal/archive"
	"github.com/clewmesh/clew/tools/internal/chart"
	"github.com/clewmesh/clew/tools/internal/images"
	"github.com/clewmesh/clew/tools/internal/program"
)

type release struct {
	systems, architectures []string
	hub, folder, busybox   string
	progress               io.Writer

	// version is known once a program has been compiled.
	version version.Info
	// assets are the release's files, by name.
	assets map[string][]byte
}

// build writes no asset until it has them all, so that a folder never holds half of a release.
func (r *release) build(ctx context.Context) error {
	r.assets = map[string][]byte{}
	for _, architecture := range r.architectures {
		for _, system := range r.systems {
			fmt.Fprintf(r.progress, "Compiling clew for %s/%s\n", system, architecture)
			if err := r.addCommand(ctx, system, architecture); err != nil {
				return err
			}
		}
		if err := r.addImages(ctx, architecture); err != nil {
			return err
		}
	}
	name, packed, err := chart.Package(chart.Release{Version: r.version, Hub: r.hub})
	if err != nil {
		return err
	}
	r.assets[name] = packed
	r.assets["SHA256SUMS"] = checksums(r.assets)
	return r.write()
}

// workshop is where the programs for a system stay between builds.
func (r *release) workshop(system string) string { return filepath.Join(r.folder, ".build", system) }

func (r *release) assetName(what, system, architecture string) string {
	return strings.Join([]string{what, r.version.Tag(), system, architecture}, "_")
}

// addCommand adds the archive that a user of one platform downloads.
func (r *release) addCommand(ctx context.Context, system, architecture string) error {
	command, ending, pack := "clew", ".tar.gz", archive.Files.TarGz
	if system == "windows" {
		command, ending, pack = "clew.exe", ".zip", archive.Files.Zip
	}
	target := program.Target{OS: system, Architecture: architecture, Reproducible: true}
	compiled, err := program.Compile(ctx, "./cmd/clew", target, filepath.Join(r.workshop(system), architecture, command))
	if err != nil {
		return err
	}
	if r.version != (version.Info{}) && r.version != compiled.Version {
		return fmt.Errorf("the checkout went from %s to %s during the build", r.version.Version, compiled.Version.Version)
	}
	r.version = compiled.Version
	license, err := os.ReadFile("LICENSE")
	if err != nil {
		return err
	}
	name := r.assetName("clew", system, architecture)
	r.assets[name+ending], err = pack(archive.Files{
		name + "/" + command: {Content: compiled.Bytes, Executable: true},
		name + "/LICENSE":    {Content: license},
	})
	return err
}

func (r *release) addImages(ctx context.Context, architecture string) error {
	fmt.Fprintf(r.progress, "Building the images for %s\n", architecture)
	o := images.Options{Hub: r.hub, Tag: r.version.Tag(), Architectures: []string{architecture}, Folder: r.workshop("linux"), TrimPath: true}
	o.UseBusybox(r.busybox)
	if err := images.Publish(ctx, o, r.progress); err != nil {
		return err
	}
	written, err := os.ReadDir(o.Folder)
	if err != nil {
		return err
	}
	for _, entry := range written {
		if image, is := strings.CutSuffix(entry.Name(), ".tar"); is {
			if r.assets[r.assetName("image-"+image, "linux", architecture)+".tar"], err = os.ReadFile(filepath.Join(o.Folder, entry.Name())); err != nil {
				return err
			}
		}
	}
	return nil
}

// checksums returns what sha256sum --check reads.
func checksums(assets map[string][]byte) (text []byte) {
	for _, name := range slices.Sorted(maps.Keys(assets)) {
		text = fmt.Appendf(text, "%x  %s\n", sha256.Sum256(assets[name]), name)
	}
	return text
}

func (r *release) write() error {
	folder := filepath.Join(r.folder, r.version.Tag())
	if err := os.RemoveAll(folder); err != nil {
		return err
	}
	if err := os.MkdirAll(folder, 0o755); err != nil {
		return err
	}
	for name, content := range r.assets {
		if err := os.WriteFile(filepath.Join(folder, name), content, 0o644); err != nil {
			return err
		}
	}
	fmt.Fprintf(r.progress, "Wrote %d files to %s\n", len(r.assets), folder)
	return nil
}
