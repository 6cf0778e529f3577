package main

import (
	"context"
	_ "embed"
	"fmt"
	"os/exec"
	"strings"
	"time"
)

const (
	replySize = 1024

	http1Connections = 64
	http2Connections = 8
	http2Streams     = 16
)

//go:embed wrk.lua
var wrkScript string

// load sends requests to a contender for a time. It returns how many were answered, and fails if any
// was not, so that no failure counts as work done.
type load func(context.Context, contender, time.Duration) (requests int, err error)

func wrk(script string) load {
	return func(ctx context.Context, c contender, duration time.Duration) (requests int, err error) {
		out, err := exec.CommandContext(ctx, "wrk", "-t1", fmt.Sprint("-c", http1Connections), fmt.Sprintf("-d%ds", int(duration.Seconds())),
			"-s", script, "http://"+c.address, "--", c.target).CombinedOutput()
		if err != nil {
			return 0, fmt.Errorf("wrk: %w: %s", err, out)
		}
		var failures, bytes int
		_, summary, _ := strings.Cut(string(out), "summary ")
		if _, err := fmt.Sscan(summary, &requests, &failures, &bytes); err != nil || requests == 0 || failures > 0 || bytes < requests*replySize {
			return 0, fmt.Errorf("not every request got its reply:\n%s", out)
		}
		return requests, nil
	}
}

func h2load(ctx context.Context, c contender, duration time.Duration) (requests int, err error) {
	out, err := exec.CommandContext(ctx, "h2load", "-t1", fmt.Sprint("-c", http2Connections), fmt.Sprint("-m", http2Streams),
		fmt.Sprint("-D", int(duration.Seconds())), "-H", ":authority: server", "http://"+c.address+c.target).CombinedOutput()
	if err != nil {
		return 0, fmt.Errorf("h2load: %w: %s", err, out)
	}
	var total, started, done int
	_, summary, _ := strings.Cut(string(out), "\nrequests: ")
	_, err = fmt.Sscanf(summary, "%d total, %d started, %d done, %d succeeded", &total, &started, &done, &requests)
	if err != nil || requests == 0 || requests != done || !strings.Contains(summary, " 0 3xx, 0 4xx, 0 5xx") {
		return 0, fmt.Errorf("not every request got its reply:\n%s", out)
	}
	return requests, nil
}
