package sidecar

import (
	"fmt"
	"io/fs"
)

// Threads returns how many threads may carry traffic, of those that are available. cgroup is the
// container's /sys/fs/cgroup.
func (c Config) Threads(available int, cgroup fs.FS) int {
	wanted := c.Concurrency
	if wanted <= 0 {
		// One thread batches its writes and wakes no other, so it spends the least on a request.
		if wanted = 1; c.Role != Sidecar {
			wanted = 2
		}
	}
	// The runtime heeds the limit too, but never goes below two threads, which the kernel then throttles.
	if limit, ok := cpuLimit(cgroup); ok {
		wanted = min(wanted, limit)
	}
	return min(wanted, available)
}

// cpuLimit returns the container's limit in CPUs, rounded up.
func cpuLimit(cgroup fs.FS) (cpus int, limited bool) {
	// The first file has both numbers. Version 1 of cgroups has a file for each.
	var text []byte
	for _, name := range []string{"cpu.max", "cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"} {
		content, _ := fs.ReadFile(cgroup, name) // no file, no limit
		text = append(text, content...)
	}
	var quota, period int
	if _, err := fmt.Sscan(string(text), &quota, &period); err != nil || quota <= 0 || period <= 0 {
		return 0, false
	}
	return (quota-1)/period + 1, true
}
