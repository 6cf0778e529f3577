package bench

import (
	"flag"
	"os"
	"path/filepath"
	"testing"

	"github.com/clewmesh/clew/internal/meshtest/netnstest"
	"github.com/clewmesh/clew/internal/meshtest/podtest"
)

var programs = flag.String("programs", "", "the `folder` that has clew and clew-proxy")

func TestMain(m *testing.M) { os.Exit(netnstest.Main(m)) }

// program returns the path of one of Clew's.
func program(b *testing.B, name string) string {
	if netnstest.Require(b); *programs == "" {
		b.Skip("make bench runs this")
	}
	return podtest.Expose(b, filepath.Join(*programs, name), name)
}

func check(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

// must is for what fails only if the benchmark itself is wrong.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
