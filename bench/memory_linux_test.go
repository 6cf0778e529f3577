package bench

import (
	"crypto/tls"
	"fmt"
	"net"
	"net/netip"
	"testing"
	"time"

	"github.com/clewmesh/clew/bench/measure"
	"github.com/clewmesh/clew/internal/meshtest/podtest"
)

// BenchmarkMemory looks each second, for long enough that the collector has gone round, and reports the
// larger sidecar of the pair.
func BenchmarkMemory(b *testing.B) {
	const warmUp, seconds = 5, 20
	rows := [][]string{{"SERVICES", "PRIVATE", "PRIVATE AT MOST", "RESIDENT AT MOST", "PRIVATE JUST AFTER THE START"}}
	for _, services := range []int{10, 1000, 10_000} {
		b.Run(fmt.Sprint(services), func(b *testing.B) {
			c := newMesh(b, services, nginx(http1), pair{Protocol: http1}).sidecars()[0]
			var private, resident measure.Series
			client := connect(b, c)
			client.pace(b, 1)
			atFirst := max(c.Proxies[0].Memory().Private, c.Proxies[1].Memory().Private)
			client.pace(b, warmUp-1)
			for range seconds {
				client.pace(b, 1)
				first, second := c.Proxies[0].Memory(), c.Proxies[1].Memory()
				private, resident = append(private, float64(max(first.Private, second.Private))/(1<<20)), append(resident, float64(max(first.Resident, second.Resident)))
			}
			rows = append(rows, []string{fmt.Sprint(services), private.Format(1, "MiB"), fmt.Sprintf("%.1f MiB", private.Quantile(1)), measure.MiB(int(resident.Quantile(1))), measure.MiB(atFirst)})
		})
	}
	measure.Table(fmt.Sprintf("A sidecar's memory at 1,000 requests a second, over %d s after the first %d", seconds, warmUp), rows...)
}

// BenchmarkIdleConnections has each connection make one request, and then keep still.
func BenchmarkIdleConnections(b *testing.B) {
	const connections, rest = 10_000, 10 * time.Second
	rows := [][]string{{"CONNECTIONS", "PRIVATE BEFORE", "AT FIRST", "AT REST", "EACH"}}
	for _, kind := range []string{"plain", "TLS"} {
		b.Run(kind, func(b *testing.B) {
			m := newMesh(b, 0, nginx(http1), pair{Protocol: http1, Permissive: kind == "plain"})
			p, c := m.pairs[0], m.sidecars()[0]
			certificate, key := keyPair(m.CA(), p.Namespace(), "client")
			own := must(tls.X509KeyPair([]byte(certificate), []byte(key)))
			server := c.Proxies[1]
			before := server.Memory().Private
			callers := make([]net.Conn, connections)
			for i := range callers {
				conn, err := net.Dial("tcp", netip.AddrPortFrom(p.Server(), appPort).String())
				check(b, err)
				defer conn.Close()
				if kind == "TLS" {
					conn = tls.Client(conn, &tls.Config{InsecureSkipVerify: true, Certificates: []tls.Certificate{own}, NextProtos: []string{"istio-http/1.1"}})
				}
				check(b, newCaller(conn, c).call())
				callers[i] = conn
			}
			atFirst := server.Memory().Private
			time.Sleep(rest)
			after := server.Memory().Private
			for _, conn := range callers { // it must not have saved by closing them
				check(b, newCaller(conn, c).call())
			}
			each := fmt.Sprintf("%.1f KiB", float64(after-before)/connections/(1<<10))
			rows = append(rows, []string{kind, measure.MiB(before), measure.MiB(atFirst), measure.MiB(after), each})
		})
	}
	measure.Table(fmt.Sprintf("%d idle connections into one sidecar, after %s", connections, rest), rows...)
}

func BenchmarkStart(b *testing.B) {
	m := newMesh(b, 1000, nil, pair{Protocol: http1})
	pod := podtest.NewCapturedPod(b, m.pairs[0].Client())
	var took measure.Series
	for range *measure.Rounds {
		start := time.Now()
		sidecar := podtest.StartSidecar(b, m.sidecar, pod, m.pairs[0].id("client"))
		took = append(took, time.Since(start).Seconds()*1000)
		sidecar.Kill()
	}
	measure.Table("A sidecar's start, in a mesh of 1,000 services", []string{"TO READY", "AT MOST"}, []string{took.Format(0, "ms"), fmt.Sprintf("%.0f ms", took.Quantile(1))})
}
