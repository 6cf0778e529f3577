// Clew is a service mesh that runs from Istio's files and explains itself.
package main

import (
	"context"
	"os"

	"github.com/clewmesh/clew/internal/cli"
)

func main() {
	os.Exit(cli.Run(context.Background(), os.Args[1:], cli.Streams{In: os.Stdin, Out: os.Stdout, Err: os.Stderr}))
}
