package control

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/clewmesh/clew/internal/compile"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/identity"
	"github.com/clewmesh/clew/internal/jwks"
	"github.com/clewmesh/clew/internal/meshtest/configtest"
	"github.com/clewmesh/clew/internal/plan"
)

// fakeNetwork opens no socket. It gives every request the same answer or, with none, keeps it waiting.
type fakeNetwork struct {
	mu      sync.Mutex
	answer  string
	dialled []string
}

func (n *fakeNetwork) set(status int, header, body string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.answer = fmt.Sprintf("HTTP/1.1 %d X\r\n%sContent-Length: %d\r\n\r\n%s", status, header, len(body), body)
}

func (*fakeNetwork) LookupNetIP(_ context.Context, _, host string) ([]netip.Addr, error) {
	if host == "inward.test" {
		return []netip.Addr{netip.MustParseAddr("169.254.0.1"), netip.IPv6Loopback()}, nil
	}
	return []netip.Addr{netip.MustParseAddr("192.0.2.1")}, nil
}

func (n *fakeNetwork) DialContext(_ context.Context, _, address string) (net.Conn, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.dialled = append(n.dialled, address)
	client, server := net.Pipe()
	go func(answer string) {
		defer server.Close()
		_, _ = http.ReadRequest(bufio.NewReader(server))
		if answer != "" {
			fmt.Fprint(server, answer)
		}
		_, _ = server.Read(make([]byte, 1))
	}(n.answer)
	return client, nil
}

func keySet(id string) string {
	return `{"keys":[{"kty":"oct","kid":"` + id + `","k":"` + strings.Repeat("c2VjcmV0", 6) + `"}]}`
}

func TestKeysAreNotFetchedFromLoopbackOrLinkLocalAddressesUnlessAllowed(t *testing.T) {
	fetch := func(network *fakeNetwork, source compile.KeySource, allowed string) error {
		_, err := fetchKeys(t.Context(), network, source, compile.KeyTerms{Timeout: time.Minute, AllowedRanges: allowed})
		return err
	}
	for _, host := range []string{"127.0.0.1", "127.9.9.9", "[::1]", "0.0.0.0", "[::]", "169.254.0.1", "[::ffff:169.254.0.1]", "[fe80::1%25eth0]", "inward.test"} {
		var direct, redirecting, discovering fakeNetwork
		inward := "http://" + host + "/keys"
		redirecting.set(302, "Location: "+inward+"\r\n", "")
		discovering.set(200, "", `{"jwks_uri": "`+inward+`"}`)
		for network, source := range map[*fakeNetwork]compile.KeySource{
			&direct: {URL: inward}, &redirecting: {URL: "http://login.test/"}, &discovering: {URL: "http://login.test/", Discovery: true},
		} {
			err := fetch(network, source, "10.0.0.0/8")
			if err == nil || !strings.Contains(err.Error(), compile.AllowedKeyRanges) || slices.ContainsFunc(network.dialled, func(a string) bool { return a != "192.0.2.1:80" }) {
				t.Errorf("%s by way of %v: dialled %v, and got %v", host, source, network.dialled, err)
			}
		}
	}
	var network fakeNetwork
	network.set(200, "", keySet("a"))
	if err := fetch(&network, compile.KeySource{URL: "http://inward.test/"}, "127.0.0.0/8, ::1"); err != nil || !slices.Equal(network.dialled, []string{"[::1]:80"}) {
		t.Errorf("where it is allowed: dialled %v, and got %v", network.dialled, err)
	}
}

func TestKeysHoldUpNothingAndOutlastAFailingRefresh(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ca, err := identity.NewCA()
		if err != nil {
			t.Fatal(err)
		}
		network, changed := new(fakeNetwork), make(chan struct{}, 10)
		plane, err := New(Config{CA: ca, ServerName: "control", Network: network, KeysChanged: func() { changed <- struct{}{} }})
		if err != nil {
			t.Fatal(err)
		}
		defer plane.Stop()
		const api plan.WorkloadID = "shop/api"
		rules := config.Ref{Kind: config.KindRequestAuthentication, Namespace: "shop", Name: "users"}
		objects := configtest.Read(t, configtest.App("api"),
			configtest.Object("RequestAuthentication", "users", "jwtRules: [{issuer: a, jwksUri: 'http://login.test/keys', timeout: 30s}]")).Objects
		update := func(edit func(*compile.Compiler)) (keys string, findings []config.Finding) {
			published, err := plane.Update(edit)
			if err != nil {
				t.Fatal(err)
			}
			return published.Plan.Workload(api).Tokens[0].Keys, published.Findings[rules]
		}
		news := func() (string, []config.Finding) {
			<-changed
			return update(func(*compile.Compiler) {})
		}

		start := time.Now()
		keys, _ := update(func(c *compile.Compiler) {
			c.Replace(objects)
			c.Want(api)
		})
		if keys != "" || time.Since(start) != 0 {
			t.Errorf("with an issuer that hangs, the plan took %v and has the keys %q", time.Since(start), keys)
		}
		if _, findings := news(); len(findings) != 1 || findings[0].Reason != config.KeysUnavailable || time.Since(start) != 30*time.Second {
			t.Errorf("after %v, the findings are %v", time.Since(start), findings)
		}
		network.set(200, "", keySet("a"))
		if keys, findings := news(); keys != keySet("a") || len(findings) != 0 {
			t.Errorf("once it answers, the keys are %q and the findings %v", keys, findings)
		}
		network.set(500, "", "")
		time.Sleep(time.Hour)
		if keys, findings := update(func(*compile.Compiler) {}); keys != keySet("a") || len(findings)+len(changed) != 0 {
			t.Errorf("while it fails, the keys are %q and the findings %v", keys, findings)
		}
		network.set(200, "", keySet("b"))
		if keys, _ := news(); keys != keySet("b") {
			t.Errorf("after a rotation, the keys are %q", keys)
		}

		if _, err := plane.Update(func(c *compile.Compiler) { c.Delete(rules) }); err != nil {
			t.Fatal(err)
		}
		synctest.Wait()
		before := len(network.dialled)
		if time.Sleep(time.Hour); len(network.dialled) != before {
			t.Error("keys that nothing needs are still fetched")
		}
	})
}

func TestAFailureIsNotNewsForComingFromAnotherLocalPort(t *testing.T) {
	k, watch := newKeyring(nil, time.Hour, nil, nil), new(keyWatch)
	defer k.close()
	k.watches[compile.KeySource{}] = watch
	for port, want := range []bool{true, false} {
		reset := &net.OpError{Op: "read", Net: "tcp", Source: &net.TCPAddr{IP: net.IPv6loopback, Port: 4000 + port}, Addr: &net.TCPAddr{IP: net.IPv6loopback, Port: 443}, Err: errors.New("reset")}
		if isNews := k.record(compile.KeySource{}, watch, "", reset); isNews != want || watch.keys.Problem != "read tcp [::1]:443: reset" {
			t.Errorf("%v: news is %v, and the problem %q", reset, isNews, watch.keys.Problem)
		}
	}
}

func TestTheGuardKnowsTheCloudsAddressesThatLookPrivate(t *testing.T) {
	for text, want := range map[string]bool{"fd00:ec2::254": false, "fd20:ce::254": false, "100.100.100.200": false, "fd00::1": true, "100.64.0.1": true} {
		if got := (guardedDialler{}).permits(netip.MustParseAddr(text)); got != want {
			t.Errorf("%s: got %v", text, got)
		}
	}
}

func TestKeysGoWhenTheIssuerWithdrawsThemOrIsGoneForAWeek(t *testing.T) {
	for _, c := range []struct {
		after time.Duration
		err   error
		stay  bool
	}{
		{maxKeyAge - time.Hour, errors.New("down"), true},
		{maxKeyAge + time.Hour, errors.New("down"), false},
		{0, fmt.Errorf("reading: %w", jwks.ErrSyntax), true},
		{0, fmt.Errorf("reading: %w", jwks.ErrNoKeys), false},
	} {
		synctest.Test(t, func(t *testing.T) {
			var log strings.Builder
			k, watch := newKeyring(nil, time.Hour, nil, slog.New(slog.NewTextHandler(&log, nil))), new(keyWatch)
			defer k.close()
			k.watches[compile.KeySource{}] = watch
			k.record(compile.KeySource{}, watch, keySet("a"), nil)
			time.Sleep(c.after)
			if isNews := k.record(compile.KeySource{}, watch, "", c.err); isNews == c.stay || (watch.keys.Set != "") != c.stay {
				t.Errorf("%v after %v: the keys are %+v", c.err, c.after, watch.keys)
			}
			if k.record(compile.KeySource{}, watch, "", c.err); (strings.Count(log.String(), "stay in use") == 1) != c.stay {
				t.Errorf("%v after %v: two failures logged %q", c.err, c.after, &log)
			}
		})
	}
}
