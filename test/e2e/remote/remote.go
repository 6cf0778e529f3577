// Package remote is what the end-to-end tests and their app say to each other.
package remote

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"
)

// What the app serves to the mesh.
const (
	HTTPPort    = 8080
	MetricsPath = "/app-metrics"
	// TCPPort sends the pod's name and closes.
	TCPPort = 7070
	// GRPCPort has the health service, for HealthService.
	GRPCPort      = 9090
	HealthService = "shop.Till"
	// XDSPort has a proxyless gRPC server, if the app is asked for one.
	XDSPort = 9191
)

// What it serves to tests, on a port that is not captured. Each path takes and gives JSON.
const (
	ControlPort = 8099
	// CallPath sends a [Request], and gives the [Reply].
	CallPath = "/call"
	// GRPCPath makes a call of package grpcapp's.
	GRPCPath = "/grpc"
	// SeenPath gives the [Echo] of the last request to a path.
	SeenPath = "/seen"
	// BreakPath has a port fail its probes.
	BreakPath = "/break"
	// StartLoadPath keeps sending some requests, until StopLoadPath gives the [Tally].
	StartLoadPath = "/start-load"
	StopLoadPath  = "/stop-load"
)

// Request is one to send. Its URL may be tcp://host:port.
type Request struct {
	URL, Method, Host, Body string
}

// Echo is a request as the app received it.
type Echo struct {
	Pod, Host, Target string
	Header            http.Header
	// From is the IP address of the connection's other end.
	From string
}

// Caller returns the identity that the app's proxy has vouched for, or "".
func (e Echo) Caller() string {
	vouched := e.Header.Get("X-Forwarded-Client-Cert")
	if last := strings.LastIndex(vouched, "URI="); last >= 0 {
		identity, _, _ := strings.Cut(vouched[last+len("URI="):], ";")
		return identity
	}
	return ""
}

// Reply is what came of a request. Status is 0 if none came, and 200 for a greeting over TCP.
type Reply struct {
	Status int
	Text   string
	Echo   Echo
}

func (r Reply) String() string { return fmt.Sprintf("%d %s", r.Status, strings.TrimSpace(r.Text)) }

// Tally counts answers by pod, and failures by their text.
type Tally struct {
	Answers, Failures map[string]int
}

// Send sends a request from this process.
func Send(client *http.Client, request Request) Reply {
	reply, err := send(client, request)
	if err != nil {
		return Reply{Text: err.Error()}
	}
	return reply
}

func send(client *http.Client, request Request) (Reply, error) {
	if address, isTCP := strings.CutPrefix(request.URL, "tcp://"); isTCP {
		return greeting(address, client.Timeout)
	}
	r, err := http.NewRequest(request.Method, request.URL, strings.NewReader(request.Body))
	if err != nil {
		return Reply{}, err
	}
	r.Host = request.Host
	response, err := client.Do(r)
	if err != nil {
		return Reply{}, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	reply := Reply{Status: response.StatusCode, Text: string(body)}
	_ = json.Unmarshal(body, &reply.Echo) // a proxy's own replies are plain text
	return reply, err
}

func greeting(address string, timeout time.Duration) (Reply, error) {
	conn, err := net.DialTimeout("tcp", address, timeout)
	if err != nil {
		return Reply{}, err
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(timeout)) // fails only if it is closed
	var pod string
	_, err = fmt.Fscanln(conn, &pod)
	return Reply{Status: http.StatusOK, Text: pod, Echo: Echo{Pod: pod}}, err
}
