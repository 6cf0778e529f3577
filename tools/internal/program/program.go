// Package program compiles Clew's programs as they are shipped.
package program

import (
	"bytes"
	"context"
	"debug/buildinfo"
	"fmt"
	"os"
	"os/exec"

	"github.com/clewmesh/clew/internal/version"
)

// Target is what a program is compiled for.
type Target struct {
	OS, Architecture string
	// Reproducible leaves this machine's paths and Go flags out, so that others build the same bytes.
	Reproducible bool
}

// Compiled is a static program with no symbols.
type Compiled struct {
	Bytes   []byte
	Version version.Info
}

// Compile builds a main package. It stays in file, so that the Go tool need not link it again while nothing changes.
func Compile(ctx context.Context, source string, target Target, file string) (Compiled, error) {
	compile := exec.CommandContext(ctx, "go", "build", "-ldflags=-s -w", "-o", file, source)
	// A builder's own choice of instruction set would change the bytes, and the machines that can run them.
	compile.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+target.OS, "GOARCH="+target.Architecture, "GOAMD64=v1", "GOARM64=v8.0")
	if target.Reproducible {
		// In place of the builder's own, which could leave the version out.
		compile.Env = append(compile.Env, "GOFLAGS=-trimpath -buildvcs=true")
	}
	if output, err := compile.CombinedOutput(); err != nil {
		return Compiled{}, fmt.Errorf("compiling %s for %s/%s: %w\n%s", source, target.OS, target.Architecture, err, output)
	}
	content, err := os.ReadFile(file)
	if err != nil {
		return Compiled{}, err
	}
	info, err := buildinfo.Read(bytes.NewReader(content))
	if err != nil {
		return Compiled{}, fmt.Errorf("reading the version of %s: %w", file, err)
	}
	return Compiled{content, version.Of(info)}, nil
}
