package standin

import (
	"encoding/json"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestAStandInEchoesInBothVersionsOfHTTP(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go App("shop/web").Serve(t.Context(), conn)
		}
	}()
	for _, major := range []int{1, 2} {
		transport := &http.Transport{Protocols: new(http.Protocols), DisableCompression: true}
		transport.Protocols.SetHTTP1(major == 1)
		transport.Protocols.SetUnencryptedHTTP2(major == 2)
		request, _ := http.NewRequest(http.MethodPut, "http://"+listener.Addr().String()+"//a%2F?b=<c>", strings.NewReader("body"))
		request.Host, request.Header = "web:80", http.Header{"X-Two": {"1", "2"}, "User-Agent": {""}}
		response, err := transport.RoundTrip(request)
		if err != nil {
			t.Fatal(err)
		}
		var got Echo
		err = json.NewDecoder(response.Body).Decode(&got)
		response.Body.Close()
		want := Echo{"shop/web", "PUT", "web:80", "//a%2F?b=<c>", map[string][]string{"x-two": {"1", "2"}, "content-length": {"4"}}}
		if diff := cmp.Diff(want, got); err != nil || diff != "" || response.ProtoMajor != major {
			t.Errorf("%s (%v):\n%s", response.Proto, err, diff)
		}
	}
}
