package main

import (
	"archive/tar"
	"bytes"
	"context"
	"debug/buildinfo"
	"encoding/pem"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"golang.org/x/crypto/x509roots/fallback/bundle"

	"github.com/clewmesh/clew/internal/bootstrap"
	"github.com/clewmesh/clew/internal/version"
)

// rootsFile is the first place where crypto/x509 looks on Linux.
const rootsFile = "/etc/ssl/certs/ca-certificates.crt"

// build is an image for one architecture.
type build struct {
	image    v1.Image
	platform v1.Platform
	version  version.Info
}

func (r recipe) build(ctx context.Context, o options, architecture string) (build, error) {
	b := build{platform: v1.Platform{OS: "linux", Architecture: architecture}}
	// The program stays, so that the Go tool need not link it again while nothing changes.
	file := filepath.Join(o.folder, architecture, r.name)
	compile := exec.CommandContext(ctx, "go", "build", fmt.Sprint("-trimpath=", o.trimPath), "-ldflags=-s -w", "-o", file, r.source)
	compile.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+b.platform.OS, "GOARCH="+architecture)
	if output, err := compile.CombinedOutput(); err != nil {
		return b, fmt.Errorf("compiling %s for %s: %w\n%s", r.source, b.platform, err, output)
	}
	program, err := os.ReadFile(file)
	if err != nil {
		return b, err
	}
	info, err := buildinfo.Read(bytes.NewReader(program))
	if err != nil {
		return b, fmt.Errorf("reading the version of %s: %w", file, err)
	}
	b.version = version.Of(info)
	b.image, err = assemble(b, r.entryPoint, program)
	return b, err
}

// assemble makes an image that depends on nothing but its arguments: no clock, no owner, no umask.
func assemble(b build, entryPoint string, program []byte) (v1.Image, error) {
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: b.platform.OS, Architecture: b.platform.Architecture,
		Created: v1.Time{Time: time.Unix(0, 0).UTC()},
		RootFS:  v1.RootFS{Type: "layers"},
		Config: v1.Config{
			Entrypoint: []string{entryPoint},
			Env:        []string{"PATH=" + path.Dir(entryPoint)},
			// The kubelet can hold only a number against runAsNonRoot.
			User: fmt.Sprintf("%[1]d:%[1]d", bootstrap.ProxyUser),
			Labels: map[string]string{
				"org.opencontainers.image.title":    path.Base(entryPoint),
				"org.opencontainers.image.version":  b.version.Version,
				"org.opencontainers.image.revision": b.version.Commit,
				"org.opencontainers.image.licenses": "Apache-2.0",
			},
		},
	})
	if err != nil {
		return nil, err
	}
	roots, err := layer(rootsFile, 0o444, publicRoots())
	if err != nil {
		return nil, err
	}
	top, err := layer(entryPoint, 0o555, program)
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(image, roots, top)
}

// layer holds one file, and the folders above it.
func layer(file string, mode int64, content []byte) (v1.Layer, error) {
	file = strings.TrimPrefix(file, "/")
	headers := []*tar.Header{{Typeflag: tar.TypeReg, Name: file, Mode: mode, Size: int64(len(content))}}
	for folder := path.Dir(file); folder != "."; folder = path.Dir(folder) {
		headers = append(headers, &tar.Header{Typeflag: tar.TypeDir, Name: folder + "/", Mode: 0o755})
	}
	var buffer bytes.Buffer
	w := tar.NewWriter(&buffer)
	for _, header := range slices.Backward(headers) {
		if err := w.WriteHeader(header); err != nil {
			return nil, err
		}
	}
	if _, err := w.Write(content); err != nil {
		return nil, err
	}
	if err := w.Close(); err != nil {
		return nil, err
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(buffer.Bytes())), nil }
	return tarball.LayerFromOpener(open, tarball.WithCompressedCaching)
}

// publicRoots returns Mozilla's roots, but for those that it trusts only on conditions, which a
// file cannot state.
func publicRoots() []byte {
	var roots []byte
	for root := range bundle.Roots() {
		if root.Constraint == nil {
			roots = append(roots, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate})...)
		}
	}
	return roots
}
