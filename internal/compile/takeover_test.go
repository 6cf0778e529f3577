package compile

import (
	"slices"
	"testing"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/meshtest/configtest"
)

func TestTakingOverAnothersHostIsWarnedOf(t *testing.T) {
	for _, c := range []struct {
		name, spec string
		warns      bool
	}{
		{"route", "hosts: [db.bank.svc.cluster.local]", true},
		{"route", "hosts: ['*.bank.svc.cluster.local'], exportTo: ['.', web]", true},
		{"route", "hosts: ['*.local']", true},
		{"route", "hosts: [db.bank.svc.cluster.local], exportTo: ['.']", false},
		{"route", "hosts: [db.bank.svc.cluster.local], gateways: [edge]", false},
		{"route", "hosts: [db, '*.shop.svc.cluster.local', db.example]", false},
		{"istio-system/route", "hosts: [db.bank.svc.cluster.local]", false},
	} {
		compiler := New()
		apply(t, compiler, configtest.Object("VirtualService", c.name, c.spec+", http: [{directResponse: {status: 418}}]"))
		if got := slices.ContainsFunc(compiler.Findings(), func(f config.Finding) bool { return f.Reason == config.HostTakenOver }); got != c.warns {
			t.Errorf("%s: %v", c.spec, compiler.Findings())
		}
	}
}
