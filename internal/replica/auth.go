package replica

import (
	"context"
	"errors"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	grpcpeer "google.golang.org/grpc/peer"
	grpcstatus "google.golang.org/grpc/status"

	"github.com/clewmesh/clew/internal/bootstrap"
	"github.com/clewmesh/clew/internal/discovery"
	"github.com/clewmesh/clew/internal/plan"
)

// authorizeTimeout covers the review, and the wait for a pod that is newer than the informer knows.
const authorizeTimeout = 8 * time.Second

// authorize lets a proxy act for the very pod that its token is bound to, and a node's proxy for the
// ambient pods of that node. Nobody may act for any other.
func (r *replica) authorize(ctx context.Context, id plan.WorkloadID) error {
	ctx, cancel := context.WithTimeout(ctx, authorizeTimeout)
	defer cancel()
	err := r.checkProxy(ctx, id)
	if !discovery.IsWithheld(err) { // that is asked about again and again
		r.metrics.authorized(grpcstatus.Code(err))
	}
	return err
}

func (r *replica) checkProxy(ctx context.Context, id plan.WorkloadID) error {
	var token string
	for _, value := range metadata.ValueFromIncomingContext(ctx, "authorization") {
		token = strings.TrimPrefix(value, "Bearer ")
	}
	if node, known := r.nodeProxies.nodeOf(token); known {
		return r.checkNode(node, id)
	}
	var from string
	if connection, known := grpcpeer.FromContext(ctx); known && connection.Addr != nil {
		from = connection.Addr.String()
	}
	caller, err := r.reviewer.review(ctx, from, token, bootstrap.TokenAudience)
	own := plan.NewWorkloadID(caller.namespace, caller.pod)
	switch {
	case errors.Is(err, errBadToken):
		return grpcstatus.Error(codes.Unauthenticated, err.Error())
	case err != nil:
		return grpcstatus.Error(codes.Unavailable, err.Error())
	case caller.pod == "" || caller.podUID == "":
		return grpcstatus.Error(codes.PermissionDenied, "the token is bound to no pod")
	case caller.is(r.Installation.Namespace, r.Installation.NodeProxy()) && caller.node != "":
		r.nodeProxies.remember(token, caller.node)
		return r.checkNode(caller.node, id)
	case id != own:
		return grpcstatus.Errorf(codes.PermissionDenied, "the token is that of the pod %s, not of %q", own, id)
	}
	switch pod := r.pods.await(ctx, id, caller.podUID); {
	case pod == nil:
		return grpcstatus.Errorf(codes.Unavailable, "the pod %s is not known here as one with Clew's proxy", id)
	case !r.isOwn(pod.ServedBy):
		return grpcstatus.Errorf(codes.PermissionDenied, "the pod %s was not injected by the revision %s", id, r.Installation.Revision)
	}
	return nil
}
