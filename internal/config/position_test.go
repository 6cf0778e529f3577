package config

import (
	"slices"
	"testing"
)

func FuzzPathStepsUndoFieldAndIndex(f *testing.F) {
	f.Add("headers", "x.y")
	f.Add(`"`, "")
	f.Add("a]", `[0].\`)
	f.Fuzz(func(t *testing.T, first, second string) {
		path := Path("").Field(first).Index(7).Field(second).Field("end")
		if got := slices.Collect(path.Steps()); !slices.Equal(got, []string{first, "7", second, "end"}) {
			t.Errorf("%s has the steps %q", path, got)
		}
	})
}
