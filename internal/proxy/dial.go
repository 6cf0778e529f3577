package proxy

import (
	"cmp"
	"context"
	"net"
	"net/netip"
	"time"
)

// headStart is how long an address is tried alone before the next joins it, as RFC 8305 advises.
const headStart = 250 * time.Millisecond

func (p *Proxy) dial(ctx context.Context, to upstream) (net.Conn, error) {
	network := p.config.Network
	switch {
	case to.caller.IsValid():
		return p.callers.DialAppFrom(ctx, to.caller, netip.AddrPortFrom(to.ip, to.port))
	case to.app:
		return network.DialApp(ctx, netip.AddrPortFrom(to.ip, to.port))
	case to.name == "":
		return network.Dial(ctx, netip.AddrPortFrom(to.ip, cmp.Or(to.sidecarPort, to.port)))
	}
	addresses, err := network.Resolve(ctx, to.name)
	if len(addresses) == 0 {
		return nil, cmp.Or(err, errNoEndpoint)
	}
	return dialFirst(ctx, network, addresses, to.port)
}

// dialFirst returns a connection to the first address that answers, or else the first failure. Each is
// tried once an attempt has failed, or the one before it has had its head start.
func dialFirst(ctx context.Context, network Network, addresses []netip.Addr, port uint16) (winner net.Conn, err error) {
	type result struct {
		conn net.Conn
		err  error
	}
	stagger := headStart
	if deadline, ok := ctx.Deadline(); ok {
		stagger = min(stagger, time.Until(deadline)/time.Duration(len(addresses)))
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	results := make(chan result)
	for pending := 0; pending+len(addresses) > 0; {
		var due <-chan time.Time
		if len(addresses) > 0 {
			address := netip.AddrPortFrom(addresses[0], port)
			addresses, pending, due = addresses[1:], pending+1, time.After(stagger)
			go func() {
				conn, err := network.Dial(ctx, address)
				results <- result{conn, err}
			}()
		}
		select {
		case <-due:
		case r := <-results:
			switch pending--; {
			case r.err != nil:
				err = cmp.Or(err, r.err)
			case winner != nil:
				r.conn.Close()
			default:
				winner, addresses = r.conn, nil
				cancel()
			}
		}
	}
	if winner == nil {
		return nil, err
	}
	return winner, nil
}
