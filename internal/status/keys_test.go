package status

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/clewmesh/clew/internal/compile"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/config/cluster"
	"github.com/clewmesh/clew/internal/control"
	"github.com/clewmesh/clew/internal/meshtest/configtest"
)

// What becomes of a fetch is known only later, when no resource has changed.
func TestKeysThatCannotBeFetchedShowInACondition(t *testing.T) {
	ref := config.Ref{Kind: config.KindRequestAuthentication, Namespace: "shop", Name: "users"}
	compiler, ledger := compile.New(), NewLedger()
	commit := func(updates ...cluster.Update) (resolved condition) {
		out, err := compiler.Commit()
		ledger.Record(updates, control.Published{Output: out})
		entries, _ := ledger.take(nil)
		if err != nil || len(entries) != 1 {
			t.Fatalf("got %v (%v), want one status to write", entries, err)
		}
		_, resolved = judge(entries[0].findings)
		return resolved
	}
	compiler.Replace(configtest.Read(t, configtest.Object("RequestAuthentication", "users", "jwtRules: [{issuer: a, jwksUri: 'https://login.test/keys'}]")).Objects)
	commit(cluster.Update{Ref: ref, Resource: &cluster.Resource{Ref: ref}})

	source := compile.KeySource{URL: "https://login.test/keys"}
	compiler.SetKeys(source, compile.Keys{Problem: "it is down"})
	if resolved := commit(); resolved.Status != metav1.ConditionFalse || string(resolved.Reason) != string(config.KeysUnavailable) {
		t.Errorf("without keys: %+v", resolved)
	}
	compiler.SetKeys(source, compile.Keys{Set: `{"keys": []}`})
	if resolved := commit(); resolved.Status != metav1.ConditionTrue {
		t.Errorf("with keys: %+v", resolved)
	}
}
