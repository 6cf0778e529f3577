package process

import (
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"time"
)

// shell passes the line as it is, since cmd.exe does not unquote as other programs do.
func shell(line string) *exec.Cmd {
	cmd := exec.Command("cmd.exe")
	cmd.SysProcAttr = &syscall.SysProcAttr{CmdLine: `cmd.exe /S /C "` + line + `"`}
	return cmd
}

// endTree first waits, because Ctrl-C reaches every process of the console by itself.
func endTree(leader *os.Process, exited <-chan struct{}) {
	select {
	case <-exited:
	case <-time.After(grace):
		if exec.Command("taskkill", "/T", "/F", "/PID", strconv.Itoa(leader.Pid)).Run() != nil {
			_ = leader.Kill() // it may just have gone
		}
	}
}
