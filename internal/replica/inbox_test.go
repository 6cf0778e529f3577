package replica

import (
	"errors"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/config/cluster"
)

func update(kind config.Kind, i int) cluster.Update {
	return cluster.Update{Ref: config.Ref{Kind: kind, Name: strconv.Itoa(i)}}
}

func TestEndpointsDoNotWaitBehindConfiguration(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := newInbox()
		for i := range 10 * maxBatch {
			in.put(update(config.KindVirtualService, i/2))
		}
		for batch := range 6 {
			in.put(update(config.KindEndpointSlice, batch))
			endpoints, configuration, due := in.take()
			if len(endpoints) != 1 || len(configuration) != min(batch, 1)*maxBatch || (due == nil) != (batch == 5) {
				t.Fatalf("batch %d has %d endpoints and %d others", batch, len(endpoints), len(configuration))
			}
			if due != nil {
				<-due
			}
		}
	})
}

func TestConfigurationThatNeverRestsIsCompiledAllTheSame(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in, start := newInbox(), time.Now()
		for ; time.Since(start) < time.Minute; time.Sleep(quietTime / 2) {
			in.put(update(config.KindVirtualService, 0))
			if _, configuration, _ := in.take(); len(configuration) > 0 {
				break
			}
		}
		if waited := time.Since(start); waited != maxDelay {
			t.Errorf("it waited for %v", waited)
		}
	})
}

func TestAnUpdateThatCannotBeReadLosesNoEarlierOne(t *testing.T) {
	in, good := newInbox(), &config.Mesh{}
	in.put(cluster.Update{Ref: config.MeshRef(), Object: good})
	in.put(cluster.Update{Ref: config.MeshRef(), Err: errors.New("broken")})
	if got := in.takeAll(); len(got) != 1 || got[0].Object != good || got[0].Err == nil {
		t.Errorf("%+v", got)
	}
}
