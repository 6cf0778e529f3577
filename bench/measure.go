package main

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// ticksPerSecond is USER_HZ, the unit of /proc/PID/stat.
const ticksPerSecond = 100

// contender is a way from the load generator to the app.
type contender struct {
	name    string
	address string
	// target is the request target: a path, or a URL for an HTTP proxy.
	target    string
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

func (c contender) measure(ctx context.Context, send load, duration time.Duration) (sample, error) {
	before, err := c.cpu()
	if err != nil {
		return sample{}, err
	}
	requests, err := send(ctx, c, duration)
	if err != nil {
		return sample{}, err
	}
	after, err := c.cpu()
	return sample{requests, duration, after - before}, err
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
