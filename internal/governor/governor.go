// Package governor fits Go's runtime to the load of a process that runs for long and is mostly quiet.
//
// It keeps to as few threads as the work needs, since one that is busy spends less on a request than two that
// wake each other. While there is CPU to spare, it spends a little of that on holding less memory.
package governor

import (
	"context"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	interval = 250 * time.Millisecond
	// A thread is added when those there are have been this busy. One is taken away when the others would
	// have been no busier than roomy, for calmTicks in a row.
	crowded, roomy = 0.95, 0.7
	calmTicks      = 8
	// light is the share of one CPU below which memory counts for more than time.
	light                = 0.25
	lightGOGC, usualGOGC = 40, 100
	// Memory is given back once it has stopped growing for calmTicks, if it has grown by a quarter and by leastGrowth.
	leastGrowth = 1 << 20
	// A pool is emptied by the second collection, and a stack is only halved by each.
	releasesInARow = 3
)

// Limits are what a governor keeps within.
type Limits struct {
	// Threads is the most to use, or 0 to leave them to the runtime.
	Threads int
	// KeepGOGC is for where the user has set it.
	KeepGOGC bool
}

// Run governs this process until ctx ends.
func Run(ctx context.Context, limits Limits) {
	s := state{limits: limits, threads: 1, gogc: usualGOGC}
	if limits.Threads > 0 {
		runtime.GOMAXPROCS(s.threads)
	}
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for at, used := time.Now(), cpuUsed(); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		before := s
		release := s.step(float64(cpuUsed()-used)/float64(time.Since(at)), memoryHeld())
		if s.threads != before.threads {
			runtime.GOMAXPROCS(s.threads)
		}
		if s.gogc != before.gogc {
			debug.SetGCPercent(s.gogc)
		}
		if release {
			debug.FreeOSMemory()
		}
		at, used = time.Now(), cpuUsed()
	}
}

// state is all that a governor remembers.
type state struct {
	limits        Limits
	threads, gogc int
	// These count the ticks in a row for which a thread has been to spare, the load light, and memory no higher.
	spare, quiet, level int
	// least and most are the memory held since it was last given back.
	least, most uint64
	releases    int
}

// step takes the CPUs that were in use over one interval, and reports whether to give memory back now.
func (s *state) step(cpus float64, held uint64) (release bool) {
	s.spare, s.quiet = countIf(s.spare, cpus < roomy*float64(s.threads-1)), countIf(s.quiet, cpus < light)
	switch {
	case cpus > crowded*float64(s.threads) && s.threads < s.limits.Threads:
		s.threads = min(2*s.threads, s.limits.Threads)
	case s.spare >= calmTicks:
		s.threads, s.spare = s.threads-1, 0
	}
	if s.gogc = usualGOGC; s.quiet >= calmTicks && !s.limits.KeepGOGC {
		s.gogc = lightGOGC
	}

	s.level, s.most = countIf(s.level, held <= s.most+s.most/100), max(s.most, held)
	if s.least = min(s.least, held); s.releases == 0 && held > s.least+max(s.least/4, leastGrowth) && min(s.level, s.quiet) >= calmTicks {
		s.releases = releasesInARow + 1
	}
	if s.releases == 0 {
		return false
	}
	s.releases, s.least, s.most = s.releases-1, held, held
	return s.releases > 0
}

func countIf(count int, holds bool) int {
	if holds {
		return count + 1
	}
	return 0
}

// memoryHeld returns what the runtime has from the system.
func memoryHeld() uint64 {
	samples := [...]metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	metrics.Read(samples[:])
	return samples[0].Value.Uint64() - samples[1].Value.Uint64()
}
