package bench

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"runtime"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/clewmesh/clew/bench/measure"
)

// caller sends one request at a time on a connection.
type caller struct {
	conn    net.Conn
	replies *bufio.Reader
	request string
}

func newCaller(conn net.Conn, c measure.Contender) *caller {
	return &caller{conn, bufio.NewReader(conn), "GET " + c.Target + " HTTP/1.1\r\nHost: " + c.Host + "\r\nUser-Agent: bench\r\nAccept: */*\r\n\r\n"}
}

func connect(b *testing.B, c measure.Contender) *caller {
	conn, err := c.Client.DialContext(b.Context(), "tcp", c.Address.String())
	check(b, err)
	b.Cleanup(func() { conn.Close() })
	return newCaller(conn, c)
}

func (c *caller) call() error {
	if _, err := io.WriteString(c.conn, c.request); err != nil {
		return err
	}
	response, err := http.ReadResponse(c.replies, nil)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if size, err := io.Copy(io.Discard, response.Body); err != nil || response.StatusCode != http.StatusOK || size != replySize {
		return fmt.Errorf("the reply is %s, of %d bytes (%w)", response.Status, size, err)
	}
	return nil
}

// pace sends 1,000 requests a second, and returns the microseconds that each took. One that a slow reply has
// held up is timed from when it was due.
func (c *caller) pace(b *testing.B, seconds int) (took measure.Series) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	for i, start := 0, time.Now(); i < 1000*seconds; i++ {
		sent := start.Add(time.Duration(i) * time.Millisecond)
		if early := time.Until(sent); early > 0 {
			_ = unix.Nanosleep(new(unix.NsecToTimespec(int64(early))), nil) // the runtime's own sleep is too coarse
			sent = time.Now()
		}
		check(b, c.call())
		took = append(took, float64(time.Since(sent).Microseconds()))
	}
	return took
}

func BenchmarkLatency(b *testing.B) {
	m := newMesh(b, 0, nginx(http1), pair{name: "Clew", Protocol: http1})
	contenders := append([]measure.Contender{m.direct(), m.haproxy(http1)}, m.sidecars()...)
	type result struct{ p50, p99, cpu measure.Series }
	callers, results := make([]*caller, len(contenders)), make([]result, len(contenders))
	for i, c := range contenders {
		callers[i] = connect(b, c)
		callers[i].pace(b, 1)
	}
	for range *measure.Rounds {
		for i, c := range contenders {
			r, before := &results[i], c.CPU()
			check(b, callers[i].call()) // it has rested during the others' turns
			took := callers[i].pace(b, 1)
			r.p50, r.p99, r.cpu = append(r.p50, took.Median()), append(r.p99, took.Quantile(0.99)), append(r.cpu, (c.CPU()-before).Seconds()*1000)
		}
	}
	rows := [][]string{{"PROXIES", "P50", "P99", "ADDED TO P99", "CPU OF THE PAIR"}}
	for i, r := range results {
		added := fmt.Sprintf("%.0f µs", r.p99.Median()-results[0].p99.Median())
		rows = append(rows, []string{contenders[i].Name, r.p50.Format(0, "µs"), r.p99.Format(0, "µs"), added, r.cpu.Format(0, "millicores")})
	}
	measure.Table(fmt.Sprintf("HTTP/1.1 at 1,000 requests a second: medians of %d rounds, with their middle half", *measure.Rounds), rows...)
}
