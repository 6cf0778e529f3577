package wire

import (
	"bytes"
	"io"
	"net"
	"sync"
	"testing"
	"time"
)

// connected returns both ends of a connection on loopback.
func connected(t *testing.T) (near *Conn, far *net.TCPConn) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	conn, err := net.Dial("tcp", listener.Addr().String())
	if err == nil {
		far, err = listener.AcceptTCP()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		conn.Close()
		far.Close()
	})
	return New(conn), far
}

func TestWritesThatLeaveTogetherEachReachTheirOwnPeerWhole(t *testing.T) {
	var talking sync.WaitGroup
	for i := range 32 {
		near, far := connected(t)
		go func() { _, _ = io.Copy(far, far) }() // until it is closed
		talking.Go(func() {
			for round := range 100 {
				send, said := near.Ask, bytes.Repeat([]byte{byte(i), byte(round)}, 1+round*round)
				if round%2 == 1 {
					send = near.Write
				}
				heard := make([]byte, len(said))
				n, err := send(said)
				if err == nil {
					_, err = io.ReadFull(near, heard)
				}
				if err != nil || n != len(said) || !bytes.Equal(said, heard) {
					t.Errorf("connection %d, round %d: wrote %d of %d (%v)", i, round, n, len(said), err)
					return
				}
			}
		})
	}
	talking.Wait()
}

// With no deadline, an answer that was waited for would never come.
func TestAQuestionThatCannotBeSentDoesNotWait(t *testing.T) {
	var asking sync.WaitGroup
	for range 8 {
		near, far := connected(t)
		if err := far.SetLinger(0); err != nil || far.Close() != nil || near.Await() == nil {
			t.Fatal("the connection has not been reset", err)
		}
		asking.Go(func() {
			if n, err := near.Ask([]byte("anyone?")); n != 0 || err == nil {
				t.Errorf("wrote %d (%v)", n, err)
			}
		})
	}
	asking.Wait()
}

func TestAQuestionIsSentThoughTheDeadlineForItsAnswerHasPassed(t *testing.T) {
	near, far := connected(t)
	near.ReadBy(Past())
	heard := make([]byte, 4)
	_, err := near.Ask([]byte("late"))
	if _, _ = io.ReadFull(far, heard); err != nil || string(heard) != "late" || !IsDeadline(near.Fill()) {
		t.Errorf("the peer has got %q (%v)", heard, err)
	}
}

func TestAConnectionEndsOnlyWithTheLastGoroutineThatTendsIt(t *testing.T) {
	near, far := connected(t)
	ended := make(chan struct{})
	near.AtEnd(func() { close(ended) })
	near.Tend(func() {
		near.Relieve(func() {
			time.Sleep(time.Millisecond)
			near.Stay()
			if _, err := io.WriteString(near, "still here"); err != nil || near.Relieve(func() {}) {
				t.Error("it has been closed, or can be left after Stay:", err)
			}
		})
	})
	if said, err := io.ReadAll(far); err != nil || string(said) != "still here" {
		t.Errorf("got %q (%v)", said, err)
	}
	<-ended
}
