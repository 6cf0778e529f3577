package bench

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/clewmesh/clew/bench/largemesh"
	"github.com/clewmesh/clew/bench/measure"
)

// command is a run of clew, and what it must answer for its time to count.
type command struct {
	name     string
	services int
	args     []string
	status   int
	prints   string
	seconds  measure.Series
}

func BenchmarkCommands(b *testing.B) {
	const runs = 7
	clew, folder := program(b, "clew"), b.TempDir()
	write := func(name string, data []byte) string {
		check(b, os.WriteFile(filepath.Join(folder, name), data, 0o600))
		return filepath.Join(folder, name)
	}
	usual := must(largemesh.Generate(0, 1000, false))
	mesh, changed := write("mesh.yaml", usual), write("changed.yaml", bytes.Replace(usual, []byte("prefix: /legacy/"), []byte("prefix: /old/"), 1))
	commands := []*command{
		{name: "check", services: 1000, args: []string{"check", "-f", mesh}, prints: " objects"},
		{name: "explain", services: 1000, args: []string{"explain", "-f", mesh, "--from", "ns0/svc1-v1", "http://svc2:8080/"}, prints: "ns0/svc2-v2"},
		{name: "diff of one rule", services: 1000, args: []string{"diff", mesh, changed}, status: 1, prints: "/old/"},
		{name: "check", services: 10_000, args: []string{"check", "-f", write("large.yaml", must(largemesh.Generate(0, 10_000, false)))}, prints: " objects"},
	}
	for range runs {
		for _, c := range commands {
			cmd := exec.Command(clew, c.args...)
			if out, err := cmd.CombinedOutput(); cmd.ProcessState.ExitCode() != c.status || !bytes.Contains(out, []byte(c.prints)) {
				b.Fatalf("%s ended with %v, having printed:\n%.2000s", c.name, err, out)
			}
			c.seconds = append(c.seconds, (cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds())
		}
	}
	rows := [][]string{{"COMMAND", "SERVICES", "CPU"}}
	for _, c := range commands {
		rows = append(rows, []string{c.name, fmt.Sprint(c.services), c.seconds.Format(2, "s")})
	}
	measure.Table(fmt.Sprintf("Commands on a generated mesh: medians of %d runs, with their middle half", runs), rows...)
}
