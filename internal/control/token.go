package control

import (
	"context"
	"crypto/subtle"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/clewmesh/clew/internal/discovery"
	"github.com/clewmesh/clew/internal/plan"
)

// SharedToken lets whoever has the token act for any workload. It suits a mesh whose proxies were
// all started by one process. Being on the same machine grants nothing.
func SharedToken(token string) discovery.Authorize {
	return func(ctx context.Context, _ plan.WorkloadID) error {
		for _, given := range metadata.ValueFromIncomingContext(ctx, "authorization") {
			if subtle.ConstantTimeCompare([]byte(given), []byte("Bearer "+token)) == 1 {
				return nil
			}
		}
		return status.Error(codes.Unauthenticated, "a valid token is required")
	}
}
