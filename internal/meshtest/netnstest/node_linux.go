package netnstest

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"syscall"
	"testing"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// The node has these addresses. To a pod, they are the world outside.
var (
	Node4 = netip.MustParseAddr("192.0.2.1")
	Node6 = netip.MustParseAddr("2001:db8::1")
)

const insideVariable = "NETNSTEST_INSIDE"

// errUnavailable is why tests are skipped, if they are.
var errUnavailable = errors.New("TestMain has not called netnstest.Main")

// Main runs a package's tests again inside the node, where /run is empty and theirs to fill. Where the
// kernel does not allow that, it runs them here, and those that need the node are skipped.
func Main(m *testing.M) int {
	if os.Getenv(insideVariable) != "" {
		errUnavailable = setUpNode()
		return m.Run()
	}
	// Only root may map more users than itself.
	users := 1
	if os.Getuid() == 0 {
		users = 1 << 16
	}
	inside := exec.Command("/proc/self/exe", os.Args[1:]...)
	inside.Env, inside.Stdout, inside.Stderr = append(os.Environ(), insideVariable+"=1"), os.Stdout, os.Stderr
	inside.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:                 unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWNET,
		UidMappings:                []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: users}},
		GidMappings:                []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: users}},
		GidMappingsEnableSetgroups: users > 1,
	}
	if errUnavailable = inside.Start(); errUnavailable != nil {
		return m.Run()
	}
	_ = inside.Wait() // the exit code tells
	return inside.ProcessState.ExitCode()
}

func setUpNode() error {
	loopback, err := netlink.LinkByName("lo")
	if err != nil {
		return err
	}
	if err := errors.Join(
		netlink.LinkSetUp(loopback),
		netlink.AddrAdd(loopback, address(Node4)),
		netlink.AddrAdd(loopback, address(Node6)),
		sysctl("ipv4/ip_forward", "1"),
		sysctl("ipv6/conf/all/forwarding", "1"),
		sysctl("ipv6/conf/default/accept_dad", "0"),
		unix.Mount("tmpfs", "/run", "tmpfs", 0, "mode=755"),
	); err != nil {
		return err
	}
	// Package net finds out once which families there are. It must not do so in a pod that lacks one.
	listener, err := net.Listen("tcp", ":0")
	if err != nil {
		return err
	}
	return listener.Close()
}

// Require skips a test that cannot have the node.
func Require(t testing.TB) {
	t.Helper()
	if errUnavailable != nil {
		t.Skipf("this test needs a user and a network namespace with IPv6: %v", errUnavailable)
	}
}

// RequireUsers skips a test that cannot act as other users.
func RequireUsers(t testing.TB) {
	t.Helper()
	Require(t)
	var inside, outside, count int
	mapping, _ := os.ReadFile("/proc/self/uid_map") // which Sscan then reports
	if _, err := fmt.Sscan(string(mapping), &inside, &outside, &count); err != nil || count == 1 {
		t.Skip("this test acts as the proxy's user, and only root can have a second user in a namespace")
	}
}

// sysctl changes a setting of the calling thread's network namespace.
func sysctl(name, value string) error { return os.WriteFile("/proc/sys/net/"+name, []byte(value), 0) }

func address(ip netip.Addr) *netlink.Addr {
	return &netlink.Addr{IPNet: netlink.NewIPNet(ip.AsSlice()), Flags: unix.IFA_F_NODAD}
}
