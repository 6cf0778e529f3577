//go:build faults && linux

package faults

import (
	"crypto/tls"
	"fmt"
	"net/netip"
	"os/exec"
	"testing"
	"time"

	"github.com/clewmesh/clew/internal/kube"
)

// outage is well short of the time that a certificate has left when it is due for renewal.
const outage = 4 * time.Second

func TestNoRequestFailsAndNoneGetsInThatMustNot(t *testing.T) {
	m := newMesh(t)
	l := m.startLoad()
	first, began := m.certificate(), time.Now()

	l.during("the control plane killed", func() {
		m.replica.Kill()
		edition := m.change()
		time.Sleep(outage)
		m.startReplica()
		m.awaitEdition(edition)
	})
	l.during("the control plane partitioned", func() {
		m.nft(fmt.Sprintf("table inet partition { chain in { type filter hook input priority 0; tcp dport %d drop; }; "+
			"chain out { type filter hook output priority 0; tcp sport %[1]d drop; }; }", kube.DiscoveryPort))
		edition := m.change()
		if time.Sleep(outage); m.edition() == edition {
			t.Error("a change has crossed the partition")
		}
		m.nft("delete table inet partition")
		m.awaitEdition(edition)
	})
	l.during("the API server restarted", func() {
		m.Kill()
		time.Sleep(outage)
		m.Resume()
		m.awaitChange()
	})
	l.during("the control plane restarted while the API server is down", func() {
		m.Kill()
		m.replica.Kill()
		m.replica = m.StartReplica(t)
		time.Sleep(outage)
		m.Resume()
		m.replica.Kill() // it ends by itself if it cannot begin, and a kubelet starts it again
		m.startReplica()
		m.awaitChange()
	})
	l.during("configuration changing ten times a second", func() {
		for range 100 {
			m.change()
			time.Sleep(100 * time.Millisecond)
		}
		m.awaitChange()
	})
	l.during("endpoints rolling, each sidecar drained", func() {
		for range 4 {
			m.rollAPI()
		}
	})
	l.during("a gateway drained", func() {
		for range 2 {
			m.rollGateway()
		}
	})
	l.during("certificates of a minute's life", func() {
		time.Sleep(max(time.Until(began.Add(certificateLifetime+outage)), time.Second))
		if expiry := m.certificate(); first.After(time.Now()) || !expiry.After(time.Now()) {
			t.Errorf("web's first certificate lasted until %v, and its last does until %v", first, expiry)
		}
	})
}

func (m *mesh) nft(command string) {
	if out, err := exec.Command("nft", command).CombinedOutput(); err != nil {
		m.t.Fatalf("nft: %v: %s", err, out)
	}
}

// certificate returns when the one that web's sidecar shows runs out.
func (m *mesh) certificate() (expiry time.Time) {
	conn, err := tls.Dial("tcp", netip.AddrPortFrom(m.web.Addresses[0], httpPort).String(), &tls.Config{InsecureSkipVerify: true})
	m.check(err)
	defer conn.Close()
	return conn.ConnectionState().PeerCertificates[0].NotAfter
}
