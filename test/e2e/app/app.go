package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/health"

	"github.com/clewmesh/clew/internal/meshtest/grpcapp"
	"github.com/clewmesh/clew/test/e2e/remote"
)

type app struct {
	pod    string
	health *health.Server
	tcp    net.Listener
	sick   atomic.Bool

	mu       sync.Mutex
	seen     map[string]remote.Echo // the last request to each path
	stopLoad func() remote.Tally
}

func (a *app) answer(w http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	echo := remote.Echo{Pod: a.pod, Host: r.Host, Target: r.RequestURI, Header: r.Header}
	echo.From, _, _ = net.SplitHostPort(r.RemoteAddr) // it always has a port
	a.mu.Lock()
	if a.seen == nil {
		a.seen = map[string]remote.Echo{}
	}
	a.seen[r.URL.Path] = echo
	a.mu.Unlock()
	switch {
	case r.URL.Path == remote.MetricsPath:
		fmt.Fprint(w, "# TYPE app_widgets gauge\napp_widgets 7\n")
	case a.sick.Load():
		http.Error(w, "sick", http.StatusInternalServerError)
	default:
		reply(w, echo)
	}
}

func reply[T any](w http.ResponseWriter, value T) {
	if err := json.NewEncoder(w).Encode(value); err != nil {
		log.Print(err)
	}
}

// handle serves a function of JSON.
func handle[In, Out any](mux *http.ServeMux, path string, do func(In) Out) {
	mux.HandleFunc(path, func(w http.ResponseWriter, r *http.Request) {
		var in In
		if err := json.NewDecoder(r.Body).Decode(&in); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		reply(w, do(in))
	})
}

func (a *app) controls() http.Handler {
	mux := http.NewServeMux()
	handle(mux, remote.CallPath, func(request remote.Request) remote.Reply { return remote.Send(newClient(false), request) })
	mux.Handle(remote.GRPCPath, new(grpcapp.Client))
	handle(mux, remote.SeenPath, func(path string) remote.Echo {
		a.mu.Lock()
		defer a.mu.Unlock()
		return a.seen[path]
	})
	handle(mux, remote.BreakPath, func(port int) bool {
		switch port {
		case remote.HTTPPort:
			a.sick.Store(true)
		case remote.GRPCPort:
			a.health.Shutdown()
		case remote.TCPPort:
			a.tcp.Close()
		}
		return true
	})
	handle(mux, remote.StartLoadPath, func(requests []remote.Request) bool {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.stopLoad = startLoad(requests)
		return true
	})
	handle(mux, remote.StopLoadPath, func(struct{}) remote.Tally {
		a.mu.Lock()
		stop := a.stopLoad
		a.mu.Unlock()
		return stop()
	})
	return mux
}

func newClient(keepAlive bool) *http.Client {
	return &http.Client{Timeout: 20 * time.Second, Transport: &http.Transport{DisableKeepAlives: !keepAlive, Proxy: http.ProxyFromEnvironment}}
}

// startLoad sends each request, on connections that are kept and on new ones, until stop is called.
func startLoad(requests []remote.Request) (stop func() remote.Tally) {
	ctx, cancel := context.WithCancel(context.Background())
	var (
		running sync.WaitGroup
		mu      sync.Mutex
		tally   = remote.Tally{Answers: map[string]int{}, Failures: map[string]int{}}
	)
	for _, request := range requests {
		for _, client := range []*http.Client{newClient(true), newClient(false)} {
			running.Go(func() {
				for ; ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
					got := remote.Send(client, request)
					mu.Lock()
					if got.Status == http.StatusOK {
						tally.Answers[got.Echo.Pod]++
					} else {
						tally.Failures[fmt.Sprint(request.Method, " ", request.URL, ": ", got)]++
					}
					mu.Unlock()
				}
			})
		}
	}
	return func() remote.Tally {
		cancel()
		running.Wait()
		return tally
	}
}
