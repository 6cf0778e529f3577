package sidecar

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strconv"
	"strings"
)

// inode tells one socket from all others.
type inode uint64

// othersHaveSockets reports whether any other process holds a TCP or UDP socket in this network
// namespace. It goes by who holds a socket and not by its user, which an app may share with the proxy.
func othersHaveSockets() (bool, error) {
	own, err := ownSockets()
	if err != nil {
		return false, err
	}
	for _, name := range []string{"tcp", "tcp6", "udp", "udp6"} {
		table, err := os.Open("/proc/self/net/" + name)
		if errors.Is(err, fs.ErrNotExist) {
			continue // the kernel has no IPv6
		} else if err != nil {
			return false, err
		}
		// A socket that the proxy has only just opened is taken for another's, until the next look.
		found, err := listsOthers(table, own)
		if table.Close(); found || err != nil {
			return found, err
		}
	}
	return false, nil
}

func ownSockets() (map[inode]bool, error) {
	const descriptors = "/proc/self/fd/"
	entries, err := os.ReadDir(descriptors)
	own := map[inode]bool{}
	for _, entry := range entries {
		target, _ := os.Readlink(descriptors + entry.Name()) // it may have been closed since
		var socket inode
		if _, err := fmt.Sscanf(target, "socket:[%d]", &socket); err == nil {
			own[socket] = true
		}
	}
	return own, err
}

// listsOthers reports whether a table like /proc/net/tcp has a socket that some process holds, other
// than those given. One that is closed, or not yet accepted, is listed with the inode 0.
func listsOthers(table io.Reader, own map[inode]bool) (bool, error) {
	const inodeColumn = 9
	lines := bufio.NewScanner(table)
	for lines.Scan() {
		if columns := strings.Fields(lines.Text()); len(columns) > inodeColumn {
			if socket, err := strconv.ParseUint(columns[inodeColumn], 10, 64); err == nil && socket != 0 && !own[inode(socket)] {
				return true, nil
			}
		}
	}
	return false, lines.Err()
}
