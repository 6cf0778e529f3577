package governor

import "testing"

const mib = 1 << 20

// hold steps through so many intervals of one load, and counts the times that memory was to be given back.
func (s *state) hold(ticks int, cpus float64, held uint64) (releases int) {
	for range ticks {
		if s.step(cpus, held) {
			releases++
		}
	}
	return releases
}

func TestThreadsFollowTheLoadWithinTheirLimit(t *testing.T) {
	s := state{limits: Limits{Threads: 3}, threads: 1}
	for _, c := range []struct {
		ticks int
		cpus  float64
		want  int
	}{{100, 0.8, 1}, {1, 0.98, 2}, {100, 1.1, 2}, {100, 3, 3}, {calmTicks - 1, 0, 3}, {1, 2, 3}, {100, 0.8, 2}, {100, 0.5, 1}} {
		if s.hold(c.ticks, c.cpus, mib); s.threads != c.want {
			t.Errorf("after %d intervals at %v CPUs, there are %d threads", c.ticks, c.cpus, s.threads)
		}
	}
}

func TestMemoryIsGivenBackOnceAfterItHasGrownAndTheLoadHasPassed(t *testing.T) {
	s := state{threads: 1}
	s.hold(100, 0, 10*mib)
	if n := s.hold(100, 0, 11*mib); n != 0 || s.gogc != lightGOGC {
		t.Errorf("after a little growth: %d releases, and GOGC %d", n, s.gogc)
	}
	if n := s.hold(100, 0.5, 100*mib); n != 0 || s.gogc != usualGOGC {
		t.Errorf("under load: %d releases, and GOGC %d", n, s.gogc)
	}
	if n := s.hold(1000, 0, 100*mib); n != releasesInARow {
		t.Errorf("once it is quiet: %d releases", n)
	}
}

func TestTheUsersGOGCStands(t *testing.T) {
	s := state{limits: Limits{KeepGOGC: true}, threads: 1, gogc: usualGOGC}
	if s.hold(100, 0, mib); s.gogc != usualGOGC {
		t.Error(s.gogc)
	}
}
