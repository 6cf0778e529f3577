package governor

import (
	"syscall"
	"time"
)

func cpuUsed() time.Duration {
	var created, ended, kernel, user syscall.Filetime
	self, _ := syscall.GetCurrentProcess()                              // it never fails
	_ = syscall.GetProcessTimes(self, &created, &ended, &kernel, &user) // nor does this, for that handle
	ticks := func(t syscall.Filetime) time.Duration {
		return time.Duration(t.HighDateTime)<<32 | time.Duration(t.LowDateTime)
	}
	return (ticks(kernel) + ticks(user)) * 100
}
