//go:build linux

package node

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/types"
)

// containerID is what containerd, CRI-O and Docker make. Anything shorter could be part of another's cgroup.
var containerID = regexp.MustCompile(`^[0-9a-f]{64}$`)

// namespaceOf opens the network namespace of a running container, whose processes it knows by their
// cgroup. The pod's address would not do: after a node's restart, another pod may have it.
func namespaceOf(proc, container string) (*os.File, error) {
	if !containerID.MatchString(container) {
		return nil, fmt.Errorf("%q is not the ID of a container", container)
	}
	entries, err := os.ReadDir(proc)
	if err != nil {
		return nil, err
	}
	cause := fmt.Errorf("no process on the node belongs to the container %s", container)
	for _, entry := range entries {
		process := filepath.Join(proc, entry.Name())
		belongs := func() bool {
			groups, _ := os.ReadFile(filepath.Join(process, "cgroup")) // it has ended, or is no process
			// CRI-O's monitor is outside the pod, in a cgroup that is named after the container too.
			return bytes.Contains(groups, []byte(container)) && !bytes.Contains(groups, []byte("conmon-"+container))
		}
		if !belongs() {
			continue
		}
		namespace, err := os.Open(filepath.Join(process, "ns/net"))
		switch {
		case err != nil:
			cause = err
		case belongs(): // and so its number has not gone to another process meanwhile
			return namespace, nil
		default:
			namespace.Close()
		}
	}
	return nil, cause
}

// namespaceOfPod opens the network namespace of a pod's oldest process that fits, which is that of its
// sandbox. A younger one may have made a namespace of its own.
func namespaceOfPod(proc string, uid types.UID, fits func(*os.File) bool) (*os.File, error) {
	entries, err := os.ReadDir(proc)
	if err != nil {
		return nil, err
	}
	// systemd's cgroups have underscores for the dashes.
	plain, underscored := []byte("pod"+uid), []byte("pod"+strings.ReplaceAll(string(uid), "-", "_"))
	belongs := func(process string) bool {
		groups, _ := os.ReadFile(filepath.Join(process, "cgroup")) // it has ended, or is no process
		return uid != "" && (bytes.Contains(groups, plain) || bytes.Contains(groups, underscored))
	}
	started := map[string]uint64{}
	for _, entry := range entries {
		if process := filepath.Join(proc, entry.Name()); belongs(process) {
			started[process] = startOf(process)
		}
	}
	for _, process := range slices.SortedFunc(maps.Keys(started), func(a, b string) int { return cmp.Compare(started[a], started[b]) }) {
		if namespace, err := os.Open(filepath.Join(process, "ns/net")); err == nil {
			if belongs(process) && fits(namespace) {
				return namespace, nil
			}
			namespace.Close()
		}
	}
	return nil, errors.New("no process of the pod has its address on this node")
}

// startOf returns when a process began, in ticks since the node did. One that has ended comes last.
func startOf(process string) uint64 {
	const startField = 19 // of those after the name, which may hold anything
	stat, _ := os.ReadFile(filepath.Join(process, "stat"))
	if fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:]); len(fields) > startField {
		if ticks, err := strconv.ParseUint(string(fields[startField]), 10, 64); err == nil {
			return ticks
		}
	}
	return math.MaxUint64
}
