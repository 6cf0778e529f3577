package decide

import "testing"

func TestFlagsHaveEnvoysLettersInTheOrderOfEvents(t *testing.T) {
	for flags, want := range map[Flags]string{0: "", NoRoute: "NR", RetriesExhausted | ConnectFailure | Delayed: "DI,UF,URX", Aborted | Delayed: "DI,FI"} {
		if got := flags.String(); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
