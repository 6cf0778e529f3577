// Package grpcapp is a proxyless app for tests: grpc-go's xDS client and server as they come, which know
// of the mesh only what GRPC_XDS_BOOTSTRAP tells them.
package grpcapp

import (
	"context"
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	xdscreds "google.golang.org/grpc/credentials/xds"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/xds"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

// Metadata by which a call has the server misbehave.
const (
	// FailUntil has it answer UNAVAILABLE until the call has been tried that often before.
	FailUntil = "fail-until"
	// Hang has it never answer.
	Hang = "hang"
)

// Call is what an app is asked to send, as JSON in a POST to its controls.
type Call struct {
	// Target is as for [grpc.NewClient], and Method as "/package.Service/Method".
	Target, Method string
	// Metadata has names and values in turn.
	Metadata []string
	// Fresh has it use a channel of its own.
	Fresh bool
	// Timeout is the app's own, or 0 for none.
	Timeout time.Duration
}

// Result is what came of a call.
type Result struct {
	Code    codes.Code
	Message string
	// Server is the name of the one that answered, and Caller the identity that was proved to it, if any.
	Server, Caller string
	// CallerSerial and ServerSerial tell certificates apart.
	CallerSerial, ServerSerial string
}

// Serve answers any method as the server with the given name.
func Serve(listener net.Listener, name string) error {
	creds, err := xdscreds.NewServerCredentials(xdscreds.ServerOptions{FallbackCreds: insecure.NewCredentials()})
	if err != nil {
		return err
	}
	server, err := xds.NewGRPCServer(grpc.Creds(creds), Answer(name))
	if err != nil {
		return err
	}
	return server.Serve(listener)
}

// Answer is all of a server's behaviour, so that one without xDS can have it too.
func Answer(name string) grpc.ServerOption {
	return grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
		ctx := stream.Context()
		if err := stream.RecvMsg(new(emptypb.Empty)); err != nil {
			return err
		}
		md, _ := metadata.FromIncomingContext(ctx)
		if len(md[Hang]) > 0 {
			<-ctx.Done()
			return status.FromContextError(ctx.Err()).Err()
		}
		if !slices.Equal(md[FailUntil], md["grpc-previous-rpc-attempts"]) && len(md[FailUntil]) > 0 {
			return status.Error(codes.Unavailable, "not yet")
		}
		result := Result{Server: name}
		if from, ok := peer.FromContext(ctx); ok {
			result.Caller, result.CallerSerial = proved(from)
		}
		if _, behindSidecar, ok := strings.Cut(strings.Join(md["x-forwarded-client-cert"], ","), ";URI="); ok {
			result.Caller = behindSidecar
		}
		encoded, err := json.Marshal(result)
		return errors.Join(err, stream.SendMsg(wrapperspb.Bytes(encoded)))
	})
}

func proved(p *peer.Peer) (identity, serial string) {
	if info, ok := p.AuthInfo.(credentials.TLSInfo); ok && len(info.State.PeerCertificates) > 0 {
		leaf := info.State.PeerCertificates[0]
		return leaf.URIs[0].String(), leaf.SerialNumber.String()
	}
	return "", ""
}

// Client is an app's controls. It keeps a channel for each target. The zero value is ready to use.
type Client struct {
	mu       sync.Mutex
	channels map[string]*grpc.ClientConn
}

func (c *Client) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var call Call
	if err := json.NewDecoder(r.Body).Decode(&call); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	channel, err := c.channel(call)
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	if call.Fresh {
		defer channel.Close()
	}
	_ = json.NewEncoder(w).Encode(Send(r.Context(), channel, call)) // the test has left
}

func (c *Client) channel(call Call) (*grpc.ClientConn, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if channel := c.channels[call.Target]; channel != nil && !call.Fresh {
		return channel, nil
	}
	creds, err := xdscreds.NewClientCredentials(xdscreds.ClientOptions{FallbackCreds: insecure.NewCredentials()})
	if err != nil {
		return nil, err
	}
	soon := backoff.Config{BaseDelay: 20 * time.Millisecond, Multiplier: 2, MaxDelay: 200 * time.Millisecond}
	channel, err := grpc.NewClient(call.Target, grpc.WithTransportCredentials(creds), grpc.WithConnectParams(grpc.ConnectParams{Backoff: soon, MinConnectTimeout: time.Minute}))
	if err == nil && !call.Fresh {
		if c.channels == nil {
			c.channels = map[string]*grpc.ClientConn{}
		}
		c.channels[call.Target] = channel
	}
	return channel, err
}

// Send makes a call on a channel, whatever its target.
func Send(ctx context.Context, channel *grpc.ClientConn, call Call) (result Result) {
	if call.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, call.Timeout)
		defer cancel()
	}
	var answer wrapperspb.BytesValue
	var server peer.Peer
	err := channel.Invoke(metadata.AppendToOutgoingContext(ctx, call.Metadata...), call.Method, new(emptypb.Empty), &answer, grpc.Peer(&server))
	if err == nil {
		err = json.Unmarshal(answer.Value, &result)
	}
	_, result.ServerSerial = proved(&server)
	result.Code, result.Message = status.Code(err), status.Convert(err).Message()
	return result
}
