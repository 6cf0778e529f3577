package replica

import (
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
)

func TestOneAddressCannotTakeEveryTurnAndAllTogetherTakeNoMoreThanTheLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		turns, answer := newTurns(), make(chan struct{})
		var started atomic.Int32
		call := func(count int, format string) int32 {
			for i := range count {
				go func() {
					if err := turns.take(t.Context(), fmt.Sprintf(format, i+1), func() { started.Add(1); <-answer }); err != nil {
						t.Error(err)
					}
				}()
			}
			synctest.Wait()
			return started.Load()
		}
		if got := call(1000, "10.0.0.1:%d"); got != reviewsOfAnAddress {
			t.Errorf("a flood has %d reviews under way", got)
		}
		if got := call(1, "10.0.0.2:%d"); got != reviewsOfAnAddress+1 {
			t.Error("another caller waits behind the flood")
		}
		if got := call(100, "10.0.1.%d:1"); got != parallelReviews {
			t.Errorf("%d reviews are under way", got)
		}
		close(answer)
		if synctest.Wait(); started.Load() != 1101 || len(turns.lines) != 0 {
			t.Errorf("%d had their turn, and %d lines are left", started.Load(), len(turns.lines))
		}
	})
}
