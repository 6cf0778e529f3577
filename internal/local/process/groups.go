//go:build unix

package process

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
)

// processGroups returns the groups of a session's processes and of all their descendants, since
// programs such as timeout make groups of their own. Without Linux's /proc, it is the leader's alone.
func processGroups(leader int) []int {
	type process struct{ id, parent, group, session int }
	var all []process
	stats, _ := filepath.Glob("/proc/[0-9]*/stat")
	for _, name := range stats {
		stat, _ := os.ReadFile(name) // it may just have ended
		var p process
		var state string
		// The command's name, in brackets after the id, may hold anything.
		id, _, _ := bytes.Cut(stat, []byte(" "))
		fields := string(id) + string(stat[bytes.LastIndexByte(stat, ')')+1:])
		if _, err := fmt.Sscan(fields, &p.id, &state, &p.parent, &p.group, &p.session); err == nil {
			all = append(all, p)
		}
	}
	groups, ours := []int{leader}, map[int]bool{}
	for grew := true; grew; {
		grew = false
		for _, p := range all {
			if !ours[p.id] && (p.session == leader || ours[p.parent]) {
				if ours[p.id], grew = true, true; !slices.Contains(groups, p.group) && p.group > 1 {
					groups = append(groups, p.group)
				}
			}
		}
	}
	return groups
}
