// Package chart makes Clew's Helm chart. Its objects are those of clew install, built by the same code and
// stored in the chart as data. The templates under source/ only choose among them, and lay values over them.
package chart

import (
	"cmp"
	"embed"
	"encoding/json"
	"errors"
	"io/fs"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/clewmesh/clew/internal/version"
	"github.com/clewmesh/clew/tools/internal/archive"
)

const name = "clew"

//go:embed all:source
var source embed.FS

// Release is what a chart installs unless its values say otherwise.
type Release struct {
	Version version.Info
	// Tag may be empty, for that of Version.
	Hub, Tag string
}

// semantic returns the version in the form that Helm demands.
func (r Release) semantic() string {
	if number, is := strings.CutPrefix(r.Version.Version, "v"); is {
		return number
	}
	return "0.0.0-" + r.Version.Version
}

// Package returns the packed chart, and the name that Helm would give it.
func Package(release Release) (file string, packed []byte, err error) {
	c := contents{}
	if err := errors.Join(c.addSource(), c.addDescription(release), c.addObjects(), c.addProfiles(), c.addSchema()); err != nil {
		return "", nil, err
	}
	packed, err = archive.Files(c).TarGz()
	return name + "-" + release.semantic() + ".tgz", packed, err
}

// contents are a chart's files.
type contents archive.Files

func (c contents) add(path string, content []byte) { c[name+"/"+path] = archive.File{Content: content} }

func addJSON[T any](c contents, path string, value T) error {
	text, err := json.MarshalIndent(value, "", " ")
	c.add(path, append(text, '\n'))
	return err
}

func (c contents) addSource() error {
	return fs.WalkDir(source, "source", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := source.ReadFile(path)
		c.add(strings.TrimPrefix(path, "source/"), content)
		return err
	})
}

func (c contents) addDescription(release Release) error {
	text, err := yaml.Marshal(struct {
		APIVersion  string            `json:"apiVersion"`
		Name        string            `json:"name"`
		Description string            `json:"description"`
		Version     string            `json:"version"`
		AppVersion  string            `json:"appVersion"`
		Annotations map[string]string `json:"annotations"`
	}{
		"v2", name, "A service mesh that takes Istio's resources, labels and annotations unchanged",
		release.semantic(), cmp.Or(release.Tag, release.Version.Tag()), map[string]string{"clew/hub": release.Hub},
	})
	c.add("Chart.yaml", text)
	return err
}
