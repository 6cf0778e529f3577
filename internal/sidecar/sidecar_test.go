package sidecar

import (
	"fmt"
	"log/slog"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"testing/synctest"
	"time"

	"github.com/clewmesh/clew/internal/bootstrap"
)

func environment(changes map[string]string) Environment {
	variables := map[string]string{
		"POD_NAME": "web-1", "POD_NAMESPACE": "shop", "POD_IPS": "fd01::2,10.1.0.2",
		"CLEW_PROXY": `{"controlPlane": "istiod.istio-system.svc:15012", "grace": "30s", "fromTheFuture": [1]}`,
	}
	maps.Copy(variables, changes)
	return func(name string) string { return variables[name] }
}

func TestSettingsAreReadAndUnknownOnesPassedOver(t *testing.T) {
	c, err := ReadConfig(Sidecar, environment(nil))
	if err != nil || c.Workload != "shop/web-1" || c.serverName != "istiod.istio-system.svc" || time.Duration(c.Grace) != 30*time.Second ||
		!slices.Equal(c.Addresses, []netip.Addr{netip.MustParseAddr("fd01::2"), netip.MustParseAddr("10.1.0.2")}) {
		t.Errorf("got %+v (%v)", c, err)
	}
}

func TestABadSettingIsNamed(t *testing.T) {
	for want, changes := range map[string]map[string]string{
		"POD_NAME is not set":                     {"POD_NAME": ""},
		`POD_IPS: "$(IP)" is not an IP address`:   {"POD_IPS": "10.1.0.2,$(IP)"},
		`controlPlane is "istiod", not HOST:PORT`: {"CLEW_PROXY": `{"controlPlane": "istiod"}`},
		`CLEW_PROXY: time: invalid duration`:      {"CLEW_PROXY": `{"grace": "long"}`},
	} {
		if _, err := ReadConfig(Sidecar, environment(changes)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func FuzzSettingsThatAreTakenCanBeRunWith(f *testing.F) {
	f.Add(`{"controlPlane": "[fd00::1]:15012", "concurrency": -1, "grace": "-1s"}`, "10.1.0.2, ::ffff:10.1.0.3", "max 100000")
	f.Fuzz(func(t *testing.T, settings, addresses, cpuMax string) {
		c, err := ReadConfig(Gateway, environment(map[string]string{"CLEW_PROXY": settings, "POD_IPS": addresses}))
		if err != nil {
			return
		}
		threads := c.Threads(8, fstest.MapFS{"cpu.max": {Data: []byte(cpuMax)}})
		if c.serverName == "" || len(c.Addresses) == 0 || slices.ContainsFunc(c.Addresses, netip.Addr.Is4In6) || threads < 1 || threads > 8 {
			t.Errorf("got %+v and %d threads", c, threads)
		}
	})
}

func TestThreadsAreFewAndWithinTheLimit(t *testing.T) {
	limit := func(text string) fstest.MapFS { return fstest.MapFS{"cpu.max": {Data: []byte(text + " 100000\n")}} }
	version1 := func(quota string) fstest.MapFS {
		return fstest.MapFS{"cpu/cpu.cfs_quota_us": {Data: []byte(quota + "\n")}, "cpu/cpu.cfs_period_us": {Data: []byte("100000\n")}}
	}
	for i, c := range []struct {
		role        Role
		concurrency int
		cgroup      fstest.MapFS
		want        int
	}{
		{Sidecar, 0, nil, 1}, {Gateway, 0, limit("max"), 2}, {Gateway, 0, limit("50000"), 1},
		{Sidecar, 4, limit("250000"), 3}, {Sidecar, 4, version1("200000"), 2}, {Sidecar, 4, version1("-1"), 4}, {Sidecar, 64, nil, 8},
	} {
		config := Config{Role: c.role, Proxy: bootstrap.Proxy{Concurrency: c.concurrency}}
		if got := config.Threads(8, c.cgroup); got != c.want {
			t.Errorf("case %d: got %d, want %d", i, got, c.want)
		}
	}
}

func TestAProxyIsGoneBeforeTheKubeletWouldKillIt(t *testing.T) {
	const s = time.Second
	for name, c := range map[string]struct {
		native                  bool
		grace, sinceDrain, want time.Duration
	}{
		"a plain sidecar":               {grace: 30 * s, want: 28 * s},
		"a short grace period":          {grace: 2 * s, want: 3 * s / 2},
		"no grace period":               {},
		"time spent in a preStop hook":  {grace: 30 * s, sinceDrain: 10 * s, want: 18 * s},
		"somebody's drain long before":  {grace: 30 * s, sinceDrain: time.Hour, want: 28 * s},
		"a native sidecar":              {native: true, grace: 30 * s, sinceDrain: s, want: 5 * s},
		"an app that took long":         {native: true, grace: 30 * s, sinceDrain: 25 * s, want: 3 * s},
		"an app that took all the time": {native: true, grace: 30 * s, sinceDrain: 31 * s, want: s},
	} {
		config, now := Config{Proxy: bootstrap.Proxy{Native: c.native, Grace: bootstrap.Duration(c.grace)}}, time.Now()
		if got := config.exitBy(now, now.Add(-c.sinceDrain)).Sub(now); got != c.want {
			t.Errorf("%s: it may stay for %s, want %s", name, got, c.want)
		}
	}
}

func TestAWarningIsLoggedOnceAMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		log := NewLog(&out, slog.LevelInfo)
		for attempt := range 61 {
			log.With("attempt", attempt).Warn("down")
			time.Sleep(time.Second)
		}
		log.Warn("another")
		lines := slices.Collect(strings.Lines(out.String()))
		if len(lines) != 3 || !strings.HasSuffix(lines[1], "msg=down attempt=60 skipped=59\n") {
			t.Error(out.String())
		}
	})
}

func FuzzOnlyASocketThatAnotherProcessHoldsIsASignOfLife(f *testing.F) {
	const (
		head = "  sl  local_address rem_address   st tx_queue rx_queue tr tm->when retrnsmt   uid  timeout inode\n"
		row  = "   0: 00000000:1F90 00000000:0000 0A 00000000:00000000 00:00000000 00000000  1337        0 %d 1 0000000000000000 100 0 0 10 0\n"
	)
	f.Add(uint64(7), uint64(7), "")
	f.Add(uint64(0), uint64(7), "")
	f.Add(uint64(8), uint64(7), "1 2 3 4 5 6 7 8 9 -")
	f.Fuzz(func(t *testing.T, listed, own uint64, rest string) {
		others := listed != 0 && listed != own
		found, _ := listsOthers(strings.NewReader(head+fmt.Sprintf(row, listed)+rest), map[inode]bool{inode(own): true})
		if others && !found || found && !others && rest == "" {
			t.Errorf("got %v", found)
		}
	})
}
