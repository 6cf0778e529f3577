package proxy

import (
	"crypto/subtle"
	"crypto/tls"
	"encoding/hex"
	"errors"
	"net/http"

	"github.com/clewmesh/clew/internal/message"
	"github.com/clewmesh/clew/internal/proxy/wire"
)

// A notice is a response by which one of Clew's proxies tells another that no app has acted on a
// request, which may therefore go elsewhere whatever its method. The caller never passes one on.
const (
	noticeHeader = "clew-undelivered"
	// farewellStatus is for a proxy that is leaving. One whose app takes no connection says 503.
	farewellStatus = http.StatusRequestTimeout
)

var errUndelivered = errors.New("the receiver's proxy has no app to deliver to")

// proof marks a response as a notice. It comes from the keys of one TLS session, which only the two
// proxies have. No app can forge it, not even one whose bytes its sidecar relays unread.
type proof string

// proofOf returns the proof of a connection between two of Clew's proxies, and "" for any other.
func proofOf(conn *wire.Conn) proof {
	session, ok := conn.Conn.(*tls.Conn)
	if !ok {
		return ""
	}
	state := session.ConnectionState()
	if state.NegotiatedProtocol != clewALPN {
		return ""
	}
	secret, err := state.ExportKeyingMaterial("EXPORTER-"+noticeHeader, nil, 16)
	if err != nil {
		return ""
	}
	return proof(hex.EncodeToString(secret))
}

func (p proof) notice(status int) *message.Response {
	return &message.Response{Status: status, Header: message.Header{{Name: noticeHeader, Value: string(p)}}}
}

// isNotice reports whether a response that came over conn is a notice.
func isNotice(response *message.Response, conn *wire.Conn) bool {
	if response.Status != http.StatusServiceUnavailable && response.Status != farewellStatus {
		return false
	}
	claimed, _ := response.Header.Get(noticeHeader)
	return claimed != "" && subtle.ConstantTimeCompare([]byte(claimed), []byte(proofOf(conn))) == 1
}
