package measure

import (
	_ "embed"
	"fmt"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/clewmesh/clew/internal/meshtest/podtest"
)

//go:embed wrk.lua
var wrkScript string

// Program returns the path of one that Debian has in the given package.
func Program(b *testing.B, name, debian string) string {
	path, err := exec.LookPath(name)
	if err != nil {
		b.Fatalf("%s is missing; on Debian: apt-get install %s", name, debian)
	}
	return path
}

func (c Contender) run(b *testing.B, program string, args ...string) (output string) {
	send := func() error {
		out, err := exec.Command(program, args...).CombinedOutput()
		output = string(out)
		return err
	}
	if c.Client != nil {
		inside := send
		send = func() error { return c.Client.Do(inside) }
	}
	if err := send(); err != nil {
		b.Fatalf("%s, through %s: %v: %s", program, c.Name, err, output)
	}
	return output
}

// HTTP1 returns a load on so many connections, whose replies must have at least a size.
func HTTP1(b *testing.B, connections, replySize int, flags ...string) Load {
	const script = "/run/wrk.lua"
	wrk := Program(b, "wrk", "wrk")
	podtest.WriteFile(b, script, wrkScript)
	return func(b *testing.B, c Contender) (requests int) {
		out := c.run(b, wrk, append(flags, "-t1", fmt.Sprint("-c", connections), "-d1s", "-s", script, "http://"+c.Address.String(), "--", c.Target, c.Host)...)
		var failures, bytes int
		_, summary, _ := strings.Cut(out, "summary ")
		if _, err := fmt.Sscan(summary, &requests, &failures, &bytes); err != nil || requests == 0 || failures > 0 || bytes < requests*replySize {
			b.Fatalf("through %s, not every request got its reply:\n%s", c.Name, out)
		}
		return requests
	}
}

var h2loadSummary = regexp.MustCompile(`(?s)(\d+) done, (\d+) succeeded, 0 failed, 0 errored.* 0 3xx, 0 4xx, 0 5xx.*\((\d+)\) data`)

// HTTP2 is like HTTP1, with so many streams on each connection.
func HTTP2(b *testing.B, connections, streams, replySize int, flags ...string) Load {
	h2load := Program(b, "h2load", "nghttp2-client")
	return func(b *testing.B, c Contender) int {
		out := c.run(b, h2load, append(flags, "-t1", fmt.Sprint("-c", connections), fmt.Sprint("-m", streams), "-D1", "-H", ":authority: "+c.Host, "http://"+c.Address.String()+c.Target)...)
		var done, succeeded, bytes int
		if found := h2loadSummary.FindStringSubmatch(out); found != nil {
			for i, n := range []*int{&done, &succeeded, &bytes} {
				*n, _ = strconv.Atoi(found[i+1]) // they are digits
			}
		}
		if done == 0 || done != succeeded || bytes < done*replySize {
			b.Fatalf("through %s, not every request got its reply:\n%s", c.Name, out)
		}
		return done
	}
}
