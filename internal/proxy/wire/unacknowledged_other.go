//go:build !linux

package wire

// Unacknowledged cannot tell on this system, so all that was written counts as received.
func (*Conn) Unacknowledged() int { return 0 }
