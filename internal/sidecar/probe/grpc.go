package probe

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/netip"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	health "google.golang.org/grpc/health/grpc_health_v1"
)

func checkGRPC(service string, app netip.AddrPort, dial Dial) check {
	return func(ctx context.Context, userAgent string) (int, error) {
		conn, err := grpc.NewClient("passthrough:///"+app.String(),
			grpc.WithTransportCredentials(insecure.NewCredentials()),
			grpc.WithUserAgent(userAgent),
			grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return dial(ctx, app) }))
		if err != nil {
			return 0, err
		}
		defer conn.Close()
		// The kubelet, too, keeps trying to connect for as long as the timeout allows.
		response, err := health.NewHealthClient(conn).Check(ctx, &health.HealthCheckRequest{Service: service}, grpc.WaitForReady(true))
		if err != nil {
			return 0, err
		}
		if response.Status != health.HealthCheckResponse_SERVING {
			return 0, fmt.Errorf("the service %q is %s", service, response.Status)
		}
		return http.StatusOK, nil
	}
}
