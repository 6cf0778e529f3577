package main

import (
	"context"
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

const (
	connections = 64
	replySize   = 1024
	// ticksPerSecond is USER_HZ, the unit of /proc/PID/stat.
	ticksPerSecond = 100
)

//go:embed wrk.lua
var wrkScript string

// contender is a way from the load generator to the app.
type contender struct {
	name    string
	address string
	// target is the request target: a path, or a URL for an HTTP proxy.
	target    string
	script    string
	processes []*exec.Cmd
}

type sample struct {
	requests     int
	elapsed, cpu time.Duration
}

func (s sample) microsecondsEach() float64 {
	return float64(s.cpu.Microseconds()) / float64(s.requests)
}

func (s sample) perSecond() float64 { return float64(s.requests) / s.elapsed.Seconds() }

// measure fails if any request did, so that no failure counts as work done.
func (c contender) measure(ctx context.Context, duration time.Duration) (sample, error) {
	before, err := c.cpu()
	if err != nil {
		return sample{}, err
	}
	wrk := exec.CommandContext(ctx, "wrk", "-t1", fmt.Sprint("-c", connections), fmt.Sprintf("-d%ds", int(duration.Seconds())),
		"-s", c.script, "http://"+c.address, "--", c.target)
	out, err := wrk.CombinedOutput()
	if err != nil {
		return sample{}, fmt.Errorf("wrk: %w: %s", err, out)
	}
	after, err := c.cpu()
	s := sample{elapsed: duration, cpu: after - before}
	var failures, bytes int
	_, summary, _ := strings.Cut(string(out), "summary ")
	if _, scanErr := fmt.Sscan(summary, &s.requests, &failures, &bytes); scanErr != nil || s.requests == 0 || failures > 0 || bytes < s.requests*replySize {
		return s, fmt.Errorf("not every request got its reply:\n%s", out)
	}
	return s, err
}

// cpu returns the user and system time of the contender's processes so far.
func (c contender) cpu() (total time.Duration, err error) {
	for _, process := range c.processes {
		stat, err := os.ReadFile(filepath.Join("/proc", strconv.Itoa(process.Process.Pid), "stat"))
		if err != nil {
			return 0, err
		}
		// The fields are counted from the end of the command's name, which may hold spaces.
		fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
		for _, field := range fields[11:13] {
			ticks, err := strconv.Atoi(field)
			if err != nil {
				return 0, err
			}
			total += time.Duration(ticks) * time.Second / ticksPerSecond
		}
	}
	return total, nil
}
