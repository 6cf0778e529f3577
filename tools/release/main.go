// Release builds all that a release consists of. `make release` runs it from the root of the checkout.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strings"

	"github.com/clewmesh/clew/internal/version"
)

func main() {
	r := release{progress: os.Stdout}
	systems := flag.String("os", "linux,darwin,windows", "the systems that get an archive of clew, with commas between")
	architectures := flag.String("arch", "amd64,arm64", "the architectures, with commas between")
	flag.StringVar(&r.hub, "hub", version.DefaultHub, "the registry and path that the images' names start with, also in the chart")
	flag.StringVar(&r.folder, "folder", filepath.Join("bin", "release"), "where it all goes, in a folder that is named after the version")
	flag.StringVar(&r.busybox, "busybox", "", "folders that Debian's busybox-static is unpacked in, with commas between (default: the installed one)")
	flag.Parse()
	r.systems, r.architectures = strings.Split(*systems, ","), strings.Split(*architectures, ",")

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := r.build(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "release:", err)
		os.Exit(1)
	}
}
