// Chart writes Clew's Helm chart. `make chart` runs it.
package main

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"

	"github.com/clewmesh/clew/internal/version"
	"github.com/clewmesh/clew/tools/internal/chart"
)

func main() {
	release := chart.Release{Version: version.Get()}
	flag.StringVar(&release.Hub, "hub", version.DefaultHub, "the registry and path that the images' names start with")
	flag.StringVar(&release.Tag, "tag", "", "the images' tag (default: the version that clew reports)")
	file := flag.String("o", filepath.Join("bin", "clew.tgz"), "the file to write")
	flag.Parse()
	if err := write(release, *file); err != nil {
		fmt.Fprintln(os.Stderr, "chart:", err)
		os.Exit(1)
	}
}

func write(release chart.Release, file string) error {
	_, packed, err := chart.Package(release)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(file), 0o755); err != nil {
		return err
	}
	return os.WriteFile(file, packed, 0o644)
}
