//go:build unix

package process

import (
	"os"
	"os/exec"
	"syscall"
	"time"
)

// shell gives the command a process group of its own, by which its children can be found.
func shell(line string) *exec.Cmd {
	cmd := exec.Command("/bin/sh", "-c", line)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	return cmd
}

func endTree(leader *os.Process, _ <-chan struct{}) {
	group := -leader.Pid
	alive := syscall.Kill(group, syscall.SIGTERM) == nil
	for deadline := time.Now().Add(grace); alive && time.Now().Before(deadline); alive = syscall.Kill(group, 0) == nil {
		time.Sleep(10 * time.Millisecond)
	}
	if alive {
		_ = syscall.Kill(group, syscall.SIGKILL) // they may just have gone
	}
}
