// Clew is a service mesh that runs from Istio's files and explains itself.
package main

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"

	"github.com/clewmesh/clew/internal/cli"
	"github.com/clewmesh/clew/internal/governor"
)

func main() {
	if len(os.Args) > 1 {
		fitRuntime(os.Args[1])
	}
	os.Exit(cli.Run(context.Background(), os.Args[1:], cli.Streams{In: os.Stdin, Out: os.Stdout, Err: os.Stderr}))
}

// fitRuntime settles what a command trades between memory and time, unless the user has.
func fitRuntime(command string) {
	chosen := os.Getenv("GOGC") != ""
	switch command {
	case "check", "diff", "explain", "test": // they keep most of what they allocate until they end
		if !chosen && os.Getenv("GOMEMLIMIT") == "" {
			debug.SetGCPercent(400)
			debug.SetMemoryLimit(2 << 30)
		}
	case "up":
		go governor.Run(context.Background(), governor.Limits{Threads: runtime.GOMAXPROCS(0), KeepGOGC: chosen})
	case "control": // it holds much, and a change allocates little
		if !chosen {
			debug.SetGCPercent(30)
		}
		go governor.Run(context.Background(), governor.Limits{KeepGOGC: true})
	}
}
