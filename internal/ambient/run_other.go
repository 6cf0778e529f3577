//go:build !linux

package ambient

import (
	"context"
	"errors"
	"log/slog"

	"github.com/clewmesh/clew/internal/sidecar"
)

// Run fails: only Linux has network namespaces.
func Run(context.Context, sidecar.Config, sidecar.Environment, *slog.Logger) error {
	return errors.New("a node proxy runs only on Linux")
}
