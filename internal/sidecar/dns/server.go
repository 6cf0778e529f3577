package dns

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"net/netip"
	"sync"
	"time"

	"golang.org/x/net/dns/dnsmessage"
)

const (
	// maxUnderWay bounds both the packets being passed on and the TCP connections. A client whose
	// packet is dropped sends it again.
	maxUnderWay = 256
	// maxPacket is the most that resolvers ask for over UDP.
	maxPacket       = 4096
	upstreamTimeout = 2 * time.Second
	idleTimeout     = 10 * time.Second
)

// Server answers queries.
type Server struct {
	// Lookup returns the addresses that the mesh has for a full name, if any.
	Lookup func(name string) []netip.Addr
	// Upstreams are asked in turn for all else.
	Upstreams []netip.AddrPort
}

// ServeUDP returns once ctx has ended, and closes the socket.
func (s Server) ServeUDP(ctx context.Context, socket net.PacketConn) {
	var running sync.WaitGroup
	defer running.Wait()
	context.AfterFunc(ctx, func() { socket.Close() })
	underWay, packet := make(chan struct{}, maxUnderWay), make([]byte, maxPacket)
	for {
		n, client, err := socket.ReadFrom(packet)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		q, ok := parseQuery(packet[:n])
		if !ok {
			continue
		}
		if reply := q.answer(s.Lookup, smallestPacket); reply != nil {
			_, _ = socket.WriteTo(reply, client) // the client asks again
			continue
		}
		select {
		case underWay <- struct{}{}:
			message := bytes.Clone(packet[:n])
			running.Go(func() {
				_, _ = socket.WriteTo(s.forward(ctx, "udp", q, message), client) // as above
				<-underWay
			})
		default:
		}
	}
}

// ServeTCP returns once ctx has ended, and closes the listener.
func (s Server) ServeTCP(ctx context.Context, listener net.Listener) {
	var running sync.WaitGroup
	defer running.Wait()
	context.AfterFunc(ctx, func() { listener.Close() })
	underWay := make(chan struct{}, maxUnderWay)
	for {
		underWay <- struct{}{}
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			time.Sleep(10 * time.Millisecond) // out of descriptors, most likely, which passes
			<-underWay
			continue
		}
		running.Go(func() {
			s.serveConn(ctx, conn)
			<-underWay
		})
	}
}

func (s Server) serveConn(ctx context.Context, conn net.Conn) {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	for conn.SetDeadline(time.Now().Add(idleTimeout)) == nil {
		message, err := readFramed(conn)
		q, ok := parseQuery(message)
		if err != nil || !ok {
			return
		}
		reply := q.answer(s.Lookup, largestMessage)
		if reply == nil {
			reply = s.forward(ctx, "tcp", q, message)
		}
		if writeFramed(conn, reply) != nil {
			return
		}
	}
}

// forward returns the first reply that is not a server's own failure, or else such a failure.
func (s Server) forward(ctx context.Context, network string, q query, message []byte) []byte {
	for _, upstream := range s.Upstreams {
		var parser dnsmessage.Parser
		reply, err := exchange(ctx, network, upstream, message)
		header, malformed := parser.Start(reply)
		if err == nil && malformed == nil && header.ID == q.header.ID && header.RCode != dnsmessage.RCodeServerFailure && header.RCode != dnsmessage.RCodeRefused {
			return reply
		}
	}
	failure := q.reply(dnsmessage.RCodeServerFailure)
	packed, _ := failure.Pack() // an empty reply fails the query as well
	return packed
}

func exchange(ctx context.Context, network string, upstream netip.AddrPort, message []byte) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, upstreamTimeout)
	defer cancel()
	conn, err := new(net.Dialer).DialContext(ctx, network, upstream.String())
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { conn.Close() })
	if network == "tcp" {
		if err := writeFramed(conn, message); err != nil {
			return nil, err
		}
		return readFramed(conn)
	}
	if _, err := conn.Write(message); err != nil {
		return nil, err
	}
	reply := make([]byte, maxPacket)
	n, err := conn.Read(reply)
	return reply[:n], err
}

// Over TCP, a message follows its length in two bytes.
func writeFramed(w io.Writer, message []byte) error {
	_, err := w.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(message))), message...))
	return err
}

func readFramed(r io.Reader) ([]byte, error) {
	var length [2]byte
	if _, err := io.ReadFull(r, length[:]); err != nil {
		return nil, err
	}
	message := make([]byte, binary.BigEndian.Uint16(length[:]))
	_, err := io.ReadFull(r, message)
	return message, err
}
