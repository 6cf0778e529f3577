// Images builds Clew's container images. `make images` runs it from the root of the checkout.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/clewmesh/clew/internal/version"
	"github.com/clewmesh/clew/tools/internal/images"
)

func main() {
	var o images.Options
	flag.StringVar(&o.Hub, "hub", version.DefaultHub, "the registry and path that the images' names start with")
	flag.StringVar(&o.Tag, "tag", "", "the images' tag (default: the version that clew reports)")
	arch := flag.String("arch", runtime.GOARCH, "architectures, with commas between; several need -push")
	flag.StringVar(&o.Folder, "folder", filepath.Join("bin", "images"), "where programs and archives go")
	flag.BoolVar(&o.Push, "push", false, "push to the hub with Docker's credentials, in place of writing archives")
	flag.BoolVar(&o.TrimPath, "trimpath", false, "leave this machine's paths out of the programs; compiles everything anew")
	busybox := flag.String("busybox", "", "folders that Debian's busybox-static is unpacked in, with commas between (default: the installed one)")
	flag.Parse()
	o.UseBusybox(*busybox)
	o.Architectures = strings.Split(*arch, ",")

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := images.Publish(ctx, o, os.Stdout)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "images:", err)
		os.Exit(1)
	}
}
