package podtest

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/clewmesh/clew/internal/meshtest"
	"github.com/clewmesh/clew/internal/meshtest/netnstest"
)

// Process is a program that runs until its test ends. If that fails, it shows what the program has said.
type Process struct {
	*exec.Cmd
	// Ended is closed once it has.
	Ended chan struct{}
	t     testing.TB
}

// Start runs a command in a pod or, if that is nil, on the node.
func Start(t testing.TB, in *netnstest.Pod, name string, cmd *exec.Cmd) *Process {
	t.Helper()
	p, output := &Process{cmd, make(chan struct{}), t}, new(meshtest.Log)
	if cmd.Dir = cmp.Or(cmd.Dir, "/"); cmd.Stdout == nil {
		cmd.Stdout, cmd.Stderr = output, output
	}
	if in == nil {
		check(t, cmd.Start())
	} else {
		check(t, in.Do(cmd.Start))
	}
	go func() {
		defer close(p.Ended)
		_ = cmd.Wait() // tests look at how
	}()
	t.Cleanup(func() {
		const shown = 8 << 10
		if p.Kill(); t.Failed() || strings.Contains(output.String(), "DATA RACE") {
			said := output.String()
			t.Errorf("%s said:\n%s", name, said[max(0, len(said)-shown):])
		}
	})
	return p
}

// Kill returns once the process has ended.
func (p *Process) Kill() {
	_ = p.Process.Kill() // it may have ended
	<-p.Ended
}

// CPU returns the user and system time that the process has used.
func (p *Process) CPU() time.Duration {
	const schedulersClock = 2 // CPUCLOCK_SCHED, as clock_getcpuclockid has it
	var used unix.Timespec
	check(p.t, unix.ClockGettime(int32(^p.Process.Pid<<3|schedulersClock), &used))
	return time.Duration(used.Nano())
}

// Memory is a process's, in bytes.
type Memory struct {
	// Private is what it would cost to run one more. Resident adds the pages of its program, which all share.
	Private, Resident, PeakResident int
}

// Memory returns what the process has now.
func (p *Process) Memory() Memory {
	return Memory{p.counter("status", "RssAnon") << 10, p.counter("status", "VmRSS") << 10, p.counter("status", "VmHWM") << 10}
}

// Written returns how many bytes the process has written, to sockets too.
func (p *Process) Written() int { return p.counter("io", "wchar") }

func (p *Process) counter(file, name string) (n int) {
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", p.Process.Pid, file))
	check(p.t, err)
	_, rest, _ := strings.Cut(string(text), "\n"+name+":")
	_, err = fmt.Sscan(rest, &n)
	check(p.t, err)
	return n
}

// Expose returns a path by which any user may run a program. Its pages stay the page cache's, as in a cluster.
func Expose(t testing.TB, program, name string) string {
	path := "/run/" + name
	WriteFile(t, path, "")
	check(t, syscall.Mount(program, path, "", syscall.MS_BIND, ""))
	t.Cleanup(func() { check(t, syscall.Unmount(path, syscall.MNT_DETACH)) })
	return path
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
