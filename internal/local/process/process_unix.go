//go:build unix

package process

import (
	"os"
	"os/exec"
	"slices"
	"syscall"
	"time"
)

// shell gives the command a session of its own, by which its children can be found.
func shell(line string) *exec.Cmd {
	cmd := exec.Command("/bin/sh", "-c", line)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return cmd
}

func endTree(leader *os.Process, exited <-chan struct{}) {
	select {
	case <-exited:
		// An id is not given out again while its session lives. If it has been, there is nothing of ours left.
		if syscall.Kill(leader.Pid, 0) == nil {
			return
		}
	default:
	}
	groups := signalGroups(processGroups(leader.Pid), syscall.SIGTERM)
	for deadline := time.Now().Add(grace); len(groups) > 0 && time.Now().Before(deadline); groups = signalGroups(groups, 0) {
		time.Sleep(10 * time.Millisecond)
	}
	signalGroups(groups, syscall.SIGKILL)
}

// signalGroups returns those that were still there to get it.
func signalGroups(groups []int, signal syscall.Signal) []int {
	return slices.DeleteFunc(groups, func(group int) bool { return syscall.Kill(-group, signal) != nil })
}
