package wire

import "golang.org/x/sys/unix"

// Unacknowledged returns how many of the bytes written the peer's kernel has not confirmed, or 0 if
// that cannot be told.
func (c *Conn) Unacknowledged() (count int) {
	if c.socket.raw != nil {
		_ = c.socket.raw.Control(func(fd uintptr) { count, _ = unix.IoctlGetInt(int(fd), unix.SIOCOUTQ) })
	}
	return count
}
