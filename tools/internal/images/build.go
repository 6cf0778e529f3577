package images

import (
	"context"
	"encoding/pem"
	"fmt"
	"path"
	"path/filepath"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"golang.org/x/crypto/x509roots/fallback/bundle"

	"github.com/clewmesh/clew/internal/bootstrap"
	"github.com/clewmesh/clew/internal/version"
	"github.com/clewmesh/clew/tools/internal/program"
)

// rootsFile is the first place where crypto/x509 looks on Linux.
const rootsFile = "/etc/ssl/certs/ca-certificates.crt"

const (
	titleLabel    = "org.opencontainers.image.title"
	licensesLabel = "org.opencontainers.image.licenses"
)

// build is an image for one architecture.
type build struct {
	image    v1.Image
	platform v1.Platform
	version  version.Info
}

// build needs a shell only if the recipe does.
func (r recipe) build(ctx context.Context, o Options, architecture string, shell *busybox) (build, error) {
	b := build{platform: v1.Platform{OS: "linux", Architecture: architecture}}
	file := filepath.Join(o.Folder, architecture, path.Base(r.entryPoint))
	compiled, err := program.Compile(ctx, r.source, program.Target{OS: b.platform.OS, Architecture: architecture, Reproducible: o.TrimPath}, file)
	if err != nil {
		return b, err
	}
	b.version = compiled.Version
	if b.image, err = r.assemble(b, compiled.Bytes); err == nil && r.shell {
		b.image, err = addShell(b.image, shell)
	}
	return b, err
}

// assemble makes an image that depends on nothing but its arguments: no clock, no owner, no umask.
func (r recipe) assemble(b build, executable []byte) (v1.Image, error) {
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: b.platform.OS, Architecture: b.platform.Architecture,
		Created: v1.Time{Time: time.Unix(0, 0).UTC()},
		RootFS:  v1.RootFS{Type: "layers"},
		Config: v1.Config{
			Entrypoint: []string{r.entryPoint},
			Env:        []string{"PATH=" + path.Dir(r.entryPoint)},
			// The kubelet can hold only a number against runAsNonRoot.
			User: fmt.Sprintf("%[1]d:%[1]d", bootstrap.ProxyUser),
			Labels: map[string]string{
				titleLabel:                          r.name,
				"org.opencontainers.image.version":  b.version.Version,
				"org.opencontainers.image.revision": b.version.Commit,
				licensesLabel:                       "Apache-2.0",
			},
		},
	})
	if err != nil {
		return nil, err
	}
	roots, err := layer(regular(rootsFile, 0o444, publicRoots()))
	if err != nil {
		return nil, err
	}
	top, err := layer(regular(r.entryPoint, 0o555, executable))
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(image, roots, top)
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
