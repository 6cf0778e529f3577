package discovery

import (
	"context"
	"errors"
	"io"

	xds "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/clewmesh/clew/internal/plan"
)

// maxRelayed leaves room for a client's own calls on its connection, which the control plane bounds.
// gRPC opens a stream for each target that it dials, and one for its servers.
const maxRelayed = 200

// Relay serves standard xDS to one workload's app, by passing its streams on over the client's connection.
// Whoever reaches the server acts as that workload, and as no other. It tells report of what the app rejects.
func (c *Client) Relay(server grpc.ServiceRegistrar, id plan.WorkloadID, report func(error)) {
	xds.RegisterAggregatedDiscoveryServiceServer(server, &relay{client: c, id: id, report: report})
}

type relay struct {
	xds.UnimplementedAggregatedDiscoveryServiceServer
	client *Client
	id     plan.WorkloadID
	report func(error)
}

// RejectedError is an update that an app's gRPC has refused. It goes on by the last that it took.
type RejectedError string

func (e RejectedError) Error() string { return string(e) }

func (r *relay) StreamAggregatedResources(app xds.AggregatedDiscoveryService_StreamAggregatedResourcesServer) error {
	defer r.client.relayed.Add(-1)
	if r.client.relayed.Add(1) > maxRelayed {
		return status.Errorf(codes.ResourceExhausted, "the limit is %d xDS streams at once", maxRelayed)
	}
	ctx, cancel := context.WithCancel(metadata.NewOutgoingContext(app.Context(), metadata.Pairs(workloadHeader, string(r.id))))
	defer cancel()
	// An app that starts while the control plane cannot be reached waits for it, and does not back off.
	plane, err := r.client.service.StreamAggregatedResources(ctx, grpc.MaxCallRecvMsgSize(maxMessage), grpc.WaitForReady(true))
	if err != nil {
		return err
	}
	go func() {
		for {
			request, err := app.Recv()
			if err != nil {
				cancel()
				return
			}
			if request.ErrorDetail != nil {
				r.report(RejectedError(describeRejection(request)))
			}
			_ = plane.Send(request) // a stream that is broken says why to Recv
		}
	}()
	for {
		response, err := plane.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if err := app.Send(response); err != nil {
			return err
		}
	}
}
