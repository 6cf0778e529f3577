package wire

import (
	"io"
	"time"
)

// Splice copies bytes both ways until both sides have finished, or one fails, and closes them.
// A side that only stops sending is passed on as such.
func Splice(a, b *Conn) {
	a.ReadBy(time.Time{})
	b.ReadBy(time.Time{})
	done := make(chan struct{})
	go func() {
		defer close(done)
		relay(b, a)
	}()
	relay(a, b)
	<-done
	a.Close()
	b.Close()
}

func relay(to, from *Conn) {
	err := flush(to, from)
	if err == nil {
		if to.Conn == to.socket && from.Conn == from.socket {
			// Between bare sockets, the kernel moves the bytes by itself where it can.
			_, err = io.Copy(to.socket.Conn, from.socket.Conn)
		} else {
			_, err = io.Copy(to, from)
		}
	}
	if err != nil || to.CloseWrite() != nil {
		to.Abort()
		from.Abort()
	}
}

func flush(to, from *Conn) (err error) {
	if held := from.Buffered(); len(held) > 0 {
		_, err = to.Write(held)
		from.Discard(len(held))
	}
	from.Release()
	return err
}
