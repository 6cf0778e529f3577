package traffic

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"slices"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	testpb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/clewmesh/clew/internal/local/loopback"
	"github.com/clewmesh/clew/internal/meshtest"
	"github.com/clewmesh/clew/internal/plan"
)

const largestRPC = 32 << 20

// rpcService leads to api's pods, on a port that declares gRPC.
func rpcService() string {
	return object("Service", "rpc", "selector: {app: api}, ports: [{name: grpc, port: 9000}]")
}

// rpcGateway sends every host to rpc, from a server with the given port and TLS.
func rpcGateway(server string) string {
	return object("Gateway", "door", "selector: {istio: ingressgateway}, servers: [{hosts: ['*'], "+server+"}]") +
		"\n---\n" + object("VirtualService", "door", "hosts: ['*'], gateways: [door], http: [{route: [{destination: {host: rpc}}]}]")
}

// rpcApp echoes what it is sent. EmptyCall never answers, and tells when it begins and when it is ended.
type rpcApp struct {
	testpb.UnimplementedTestServiceServer
	began chan context.Context
}

func startRPCApp(t *testing.T) (*rpcApp, string) {
	t.Helper()
	listener, err := loopback.Listen(0)
	if err != nil {
		t.Fatal(err)
	}
	app := &rpcApp{began: make(chan context.Context, 16)}
	server := grpc.NewServer(grpc.MaxRecvMsgSize(largestRPC), grpc.WaitForHandlers(true))
	testpb.RegisterTestServiceServer(server, app)
	go func() { _ = server.Serve(listener) }() // until it is stopped
	t.Cleanup(server.Stop)
	return app, listener.Addr().String()
}

func (a *rpcApp) EmptyCall(ctx context.Context, _ *testpb.Empty) (*testpb.Empty, error) {
	a.began <- ctx
	<-ctx.Done()
	return nil, status.FromContextError(ctx.Err()).Err()
}

func (*rpcApp) UnaryCall(ctx context.Context, r *testpb.SimpleRequest) (*testpb.SimpleResponse, error) {
	if r.ResponseStatus != nil {
		return nil, status.Error(codes.Code(r.ResponseStatus.Code), r.ResponseStatus.Message)
	}
	echo := metadata.MD{"echo-bin": metadata.ValueFromIncomingContext(ctx, "echo-bin")}
	return &testpb.SimpleResponse{Payload: r.Payload}, errors.Join(grpc.SetHeader(ctx, echo), grpc.SetTrailer(ctx, echo))
}

func (*rpcApp) StreamingOutputCall(r *testpb.StreamingOutputCallRequest, stream testpb.TestService_StreamingOutputCallServer) error {
	for _, response := range r.ResponseParameters {
		if err := stream.Send(&testpb.StreamingOutputCallResponse{Payload: &testpb.Payload{Body: make([]byte, response.Size)}}); err != nil {
			return err
		}
	}
	return status.Error(codes.DataLoss, "that was all")
}

func (*rpcApp) StreamingInputCall(stream testpb.TestService_StreamingInputCallServer) error {
	for size := 0; ; {
		r, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return stream.SendAndClose(&testpb.StreamingInputCallResponse{AggregatedPayloadSize: int32(size)})
		}
		if err != nil {
			return err
		}
		size += len(r.Payload.Body)
	}
}

func (a *rpcApp) FullDuplexCall(stream testpb.TestService_FullDuplexCallServer) error {
	a.began <- stream.Context()
	for {
		r, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = stream.Send(&testpb.StreamingOutputCallResponse{Payload: r.Payload})
		}
		if err != nil {
			return err
		}
	}
}

// dialAs returns a way to open connections to "host:port" as a workload's app, or to a gateway's port.
func dialAs(t *testing.T, mesh *meshtest.Mesh, from plan.WorkloadID, target string, gatewayPort uint32) func(context.Context) (net.Conn, error) {
	t.Helper()
	door, isGateway := mesh.Door(from, gatewayPort)
	return func(ctx context.Context) (net.Conn, error) {
		socket, err := meshtest.LoopbackOnly{}.DialContext(ctx, "tcp", door.String())
		if err != nil {
			return nil, err
		}
		conn := meshtest.Wrap(t, socket)
		if !isGateway {
			conn.Send("CONNECT " + target + " HTTP/1.0\r\n\r\n")
			conn.Head()
		}
		return conn, nil
	}
}

func rpcClient(t *testing.T, target string, dial func(context.Context) (net.Conn, error), security credentials.TransportCredentials) testpb.TestServiceClient {
	t.Helper()
	conn, err := grpc.NewClient("passthrough:///"+target, grpc.WithTransportCredentials(security),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return dial(ctx) }),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(largestRPC)))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	return testpb.NewTestServiceClient(conn)
}

func rpcClientOfWeb(t *testing.T, mesh *meshtest.Mesh) testpb.TestServiceClient {
	t.Helper()
	return rpcClient(t, "rpc:9000", dialAs(t, mesh, web, "rpc:9000", 0), insecure.NewCredentials())
}

func randomPayload(size int) *testpb.Payload {
	body := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(size)}).Read(body)
	return &testpb.Payload{Body: body}
}

func echoRPC(ctx context.Context, client testpb.TestServiceClient, size int, options ...grpc.CallOption) error {
	payload := randomPayload(size)
	response, err := client.UnaryCall(ctx, &testpb.SimpleRequest{Payload: payload}, options...)
	if err == nil && !bytes.Equal(response.Payload.GetBody(), payload.Body) {
		return errors.New("the echo differs")
	}
	return err
}

func wantRPCStatus(t *testing.T, err error, code codes.Code, text string) {
	t.Helper()
	if got := status.Convert(err); got.Code() != code || text != "" && got.Message() != text {
		t.Errorf("got %v, want %v %q", err, code, text)
	}
}

func awaitRPCEnd(ctx context.Context, t *testing.T) {
	t.Helper()
	if !meshtest.Eventually(func() bool { return ctx.Err() != nil }) {
		t.Error("the app's call was never ended")
	}
}

func TestGRPCThroughSidecarsAndGateways(t *testing.T) {
	app, address := startRPCApp(t)
	site := newSite(t, "rpc.example")
	mesh := start(t, address, strict(), rpcService(), site.secret("istio-system", "rpc"),
		object("Service", "undeclared", "selector: {app: api}, ports: [{port: 9001}]"),
		rpcGateway("port: {number: 80, name: http, protocol: HTTP}}, {hosts: ['*'], port: {number: 443, name: https, protocol: HTTPS}, tls: {mode: SIMPLE, credentialName: rpc}"))
	for name, client := range map[string]testpb.TestServiceClient{
		"sidecars":        rpcClientOfWeb(t, mesh),
		"undeclared port": rpcClient(t, "undeclared:9001", dialAs(t, mesh, web, "undeclared:9001", 0), insecure.NewCredentials()),
		"gateway":         rpcClient(t, site.name, dialAs(t, mesh, ingress, "", 80), insecure.NewCredentials()),
		"gateway, TLS":    rpcClient(t, site.name, dialAs(t, mesh, ingress, "", 443), credentials.NewClientTLSFromCert(site.roots, "")),
	} {
		t.Run(name+"/unary", func(t *testing.T) { checkUnaryRPCs(t, client) })
		t.Run(name+"/one-way streams", func(t *testing.T) { checkOneWayRPCs(t, client) })
		t.Run(name+"/two-way stream", func(t *testing.T) { checkTwoWayRPC(t, client, app) })
		t.Run(name+"/deadline and cancellation", func(t *testing.T) { checkEndedRPCs(t, client, app) })
	}
}

func checkUnaryRPCs(t *testing.T, client testpb.TestServiceClient) {
	var header, trailer metadata.MD
	sent := []string{"\x00\xff", string(randomPayload(20 << 10).Body)} // more than a frame
	ctx := metadata.NewOutgoingContext(t.Context(), metadata.MD{"echo-bin": sent})
	err := echoRPC(ctx, client, 10, grpc.Header(&header), grpc.Trailer(&trailer))
	if err != nil || !slices.Equal(header["echo-bin"], sent) || !slices.Equal(trailer["echo-bin"], sent) {
		t.Errorf("the metadata did not come back: %v", err)
	}
	_, err = client.UnaryCall(t.Context(), &testpb.SimpleRequest{ResponseStatus: &testpb.EchoStatus{Code: int32(codes.NotFound), Message: "no ☺\n"}})
	wantRPCStatus(t, err, codes.NotFound, "no ☺\n")

	var calls errgroup.Group
	calls.Go(func() error { return echoRPC(t.Context(), client, 9<<20) })
	for i := range 200 {
		calls.Go(func() error { return echoRPC(t.Context(), client, i*i) })
	}
	wantRPCStatus(t, calls.Wait(), codes.OK, "")
}

func checkOneWayRPCs(t *testing.T, client testpb.TestServiceClient) {
	sizes := []int32{1, 0, 1 << 20, 7}
	up, err := client.StreamingInputCall(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	ask := new(testpb.StreamingOutputCallRequest)
	for _, size := range sizes {
		wantRPCStatus(t, up.Send(&testpb.StreamingInputCallRequest{Payload: randomPayload(int(size))}), codes.OK, "")
		ask.ResponseParameters = append(ask.ResponseParameters, &testpb.ResponseParameters{Size: size})
	}
	if sum, err := up.CloseAndRecv(); sum.GetAggregatedPayloadSize() != 1<<20+8 {
		t.Errorf("the app got %v (%v)", sum, err)
	}
	down, err := client.StreamingOutputCall(t.Context(), ask)
	if err != nil {
		t.Fatal(err)
	}
	for _, size := range sizes {
		if response, err := down.Recv(); err != nil || len(response.Payload.GetBody()) != int(size) {
			t.Fatalf("got %d bytes (%v), want %d", len(response.GetPayload().GetBody()), err, size)
		}
	}
	_, err = down.Recv()
	wantRPCStatus(t, err, codes.DataLoss, "that was all")
}

func pingPong(t *testing.T, stream testpb.TestService_FullDuplexCallClient, size int) {
	t.Helper()
	payload := randomPayload(size)
	wantRPCStatus(t, stream.Send(&testpb.StreamingOutputCallRequest{Payload: payload}), codes.OK, "")
	if response, err := stream.Recv(); !bytes.Equal(response.GetPayload().GetBody(), payload.Body) {
		t.Fatalf("%d bytes did not come back: %v", size, err)
	}
}

func checkTwoWayRPC(t *testing.T, client testpb.TestServiceClient, app *rpcApp) {
	for _, cancelled := range []bool{false, true} {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		stream, err := client.FullDuplexCall(ctx)
		if err != nil {
			t.Fatal(err)
		}
		for _, size := range []int{1, 600 << 10, 3} {
			pingPong(t, stream, size)
		}
		if cancelled {
			cancel()
		} else if _, err := stream.CloseSend(), stream.RecvMsg(new(testpb.StreamingOutputCallResponse)); !errors.Is(err, io.EOF) {
			t.Errorf("the stream ended with %v", err)
		}
		awaitRPCEnd(<-app.began, t)
	}
}

func checkEndedRPCs(t *testing.T, client testpb.TestServiceClient, app *rpcApp) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
	defer cancel()
	var call errgroup.Group
	call.Go(func() error {
		_, err := client.EmptyCall(ctx, new(testpb.Empty))
		return err
	})
	began := <-app.began
	if _, ok := began.Deadline(); !ok {
		t.Error("the deadline did not reach the app")
	}
	cancel()
	wantRPCStatus(t, call.Wait(), codes.Canceled, "")
	awaitRPCEnd(began, t)

	ctx, cancel = context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	stream, err := client.StreamingInputCall(ctx)
	if err == nil {
		err = stream.RecvMsg(new(testpb.StreamingInputCallResponse))
	}
	wantRPCStatus(t, err, codes.DeadlineExceeded, "")
}

func TestTheProxysOwnRefusalsAreGRPCStatuses(t *testing.T) {
	_, address := startRPCApp(t)
	rule := func(text string) string { return object("VirtualService", "rpc", "hosts: [rpc], http: [{"+text+"}]") }
	const toRPC = "route: [{destination: {host: rpc}}]"
	for name, c := range map[string]struct {
		document string
		code     codes.Code
		text     string
	}{
		"denied":    {policy("action: DENY, rules: [{}]"), codes.PermissionDenied, "RBAC: access denied"},
		"no route":  {rule("match: [{uri: {exact: /other}}], " + toRPC), codes.Unimplemented, ""},
		"timeout":   {rule("timeout: 20ms, " + toRPC), codes.Unavailable, "upstream request timeout"},
		"direct":    {rule(`directResponse: {status: 401, body: {string: "100% ☺\n"}}`), codes.Unauthenticated, "100% ☺\n"},
		"own code":  {rule("fault: {abort: {grpcStatus: OUT_OF_RANGE, percentage: {value: 100}}}, " + toRPC), codes.OutOfRange, ""},
		"no subset": {rule("route: [{destination: {host: rpc, subset: none}}]"), codes.Unavailable, ""},
	} {
		t.Run(name, func(t *testing.T) {
			var trailer metadata.MD
			_, err := rpcClientOfWeb(t, start(t, address, rpcService(), c.document)).EmptyCall(t.Context(), new(testpb.Empty), grpc.Trailer(&trailer))
			// A client that is given HTTP's own status makes up the same code, but has no trailers.
			if wantRPCStatus(t, err, c.code, c.text); !slices.Equal(trailer["server"], []string{"clew"}) {
				t.Errorf("the trailers are %v", trailer)
			}
		})
	}
}
