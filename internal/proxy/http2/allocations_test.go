//go:build !race

package http2

import (
	"net"
	"testing"
	"time"

	"github.com/clewmesh/clew/internal/message"
	"github.com/clewmesh/clew/internal/proxy/wire"
)

type constantHandler struct{ response message.Response }

func (h *constantHandler) Handle(s message.Stream) { _ = s.Respond(&h.response) } // the client would miss it

// patientCaller is one that never hangs up.
type patientCaller struct {
	message.Stream
	request message.Request
}

func (c *patientCaller) Request() *message.Request { return &c.request }
func (*patientCaller) Watch(func()) (stop func())  { return func() {} }

func TestACallWhoseFieldsHaveBeenSeenAllocatesNothing(t *testing.T) {
	near, far := net.Pipe()
	handler := &constantHandler{message.Response{Status: 200, Header: message.Header{{Name: "Server", Value: "app"}}}}
	served := make(chan struct{})
	go func() {
		defer close(served)
		Server{NewHandler: func() message.Handler { return handler }}.Serve(wire.New(far))
	}()
	client, err := NewClient(wire.New(near), Terms{}, time.Now().Add(patience))
	if err != nil {
		t.Fatal(err)
	}
	caller := &patientCaller{request: message.Request{HTTP2: true, Method: "POST", Authority: "api", Target: "/a", Whole: []byte("body"), Length: 4}}
	allocations := testing.AllocsPerRun(1000, func() {
		call := client.Reserve(Terms{}, time.Time{})
		if response, err := call.RoundTrip(caller, message.Timing{}); err != nil || response.Status != 200 {
			t.Fatal(response, err)
		}
		call.Finish()
	})
	client.Close()
	if <-served; allocations > 0 {
		t.Errorf("it has allocated %v times", allocations)
	}
}
