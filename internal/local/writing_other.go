//go:build !linux

package local

// isOpenForWriting cannot tell on this system.
func isOpenForWriting(string) (open, known bool) { return false, false }
