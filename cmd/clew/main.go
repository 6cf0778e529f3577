// Clew is a service mesh that runs from Istio's files and explains itself.
package main

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"slices"

	"github.com/clewmesh/clew/internal/cli"
	"github.com/clewmesh/clew/internal/governor"
)

func main() {
	if len(os.Args) > 1 && slices.Contains([]string{"check", "diff", "explain", "test"}, os.Args[1]) {
		collectLess()
	} else if len(os.Args) > 1 && os.Args[1] == "up" {
		go governor.Run(context.Background(), governor.Limits{Threads: runtime.GOMAXPROCS(0), KeepGOGC: os.Getenv("GOGC") != ""})
	}
	os.Exit(cli.Run(context.Background(), os.Args[1:], cli.Streams{In: os.Stdin, Out: os.Stdout, Err: os.Stderr}))
}

// collectLess trades memory for time, unless the user has chosen. It suits a command that keeps most of
// what it allocates until it ends, and not one that runs on.
func collectLess() {
	if os.Getenv("GOGC") == "" && os.Getenv("GOMEMLIMIT") == "" {
		debug.SetGCPercent(400)
		debug.SetMemoryLimit(2 << 30)
	}
}
