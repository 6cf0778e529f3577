// The race detector multiplies the memory that these tests bound.
//go:build !race

package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/clewmesh/clew/internal/meshtest"
	"github.com/clewmesh/clew/internal/meshtest/configtest"
)

var limitedBinary = flag.String("clew", "clew", "the binary that is given input past the limits")

// refusalMemory is what a refusal may take at most.
const refusalMemory = 1 << 30

// The commands, with the input as in.yaml beside a sound mesh.
const (
	checkInput   = "check -f mesh.yaml -f in.yaml"
	explainInput = "explain -f mesh.yaml -f in.yaml --from default/web http://web/"
	testInput    = "test -f mesh.yaml -f in.yaml sound.yaml"
	injectInput  = "inject -f in.yaml"
	diffInput    = "diff mesh.yaml in.yaml"
	upInput      = "up -f mesh.yaml -f in.yaml --port 0 --dashboard-port 0"
	inputAsTests = "test -f mesh.yaml in.yaml"
	installInput = "install -f in.yaml --dry-run"
)

var meshCommands = []string{checkInput, explainInput, testInput, injectInput, diffInput, upInput}

// soundFolder has the input beside a mesh and a test that are sound.
func soundFolder(t *testing.T, input string) string {
	dir := t.TempDir()
	for name, text := range map[string]string{
		"in.yaml": input, "mesh.yaml": configtest.App("web"),
		"sound.yaml": "{version: 1, tests: [{request: {from: default/web, url: 'http://web/'}, expect: {outcome: forward}}]}",
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func wantRefusal(t *testing.T, input, why string, commands ...string) {
	t.Helper()
	wantRefusalIn(t, soundFolder(t, input), why, commands...)
}

// wantRefusalIn runs each command, which must name the input and say why. It logs what that took.
func wantRefusalIn(t *testing.T, dir, why string, commands ...string) {
	t.Helper()
	for _, command := range commands {
		ctx, cancel := context.WithTimeout(t.Context(), meshtest.Patience)
		cmd, began := exec.CommandContext(ctx, *limitedBinary, strings.Fields(command)...), time.Now()
		cmd.Dir, cmd.Env = dir, append(os.Environ(), "KUBECONFIG="+filepath.Join(dir, "none"))
		out := new(meshtest.Log)
		cmd.Stdout, cmd.Stderr = out, out
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		// A mesh runs on beside an object that is merely invalid.
		if command == upInput && meshtest.Eventually(func() bool { return strings.Contains(out.String(), why) }) {
			_ = cmd.Process.Signal(os.Interrupt) // it may have ended
		}
		err := cmd.Wait()
		cancel()
		usage, _ := cmd.ProcessState.SysUsage().(*syscall.Rusage)
		peak := int64(usage.Maxrss) << 10 //nolint:unconvert // it has 32 bits on some processors
		t.Logf("%.2f s, %d MiB: %s", time.Since(began).Seconds(), peak>>20, command)
		if said := out.String(); !cmd.ProcessState.Exited() && command != upInput || !strings.Contains(said, "in.yaml") || !strings.Contains(said, why) || peak > refusalMemory {
			t.Errorf("%s took %d MiB and ended with %v; want %q in:\n%.600s", command, peak>>20, err, why, said)
		}
	}
}

// multiplyingAliases stands for a list of 9 to the power of levels items.
func multiplyingAliases(levels int) string {
	text := "a0: &a0 x\n"
	for i := range levels {
		text += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d, ", i), 9))
	}
	return text
}

// unreadableTexts has, by name, a text and the limit that it is past.
func unreadableTexts(depth int) map[string][2]string {
	const tooDeep = "limit of 200 levels"
	merges := "a0: &a0 {x: y}\n"
	for i := range 30 {
		merges += fmt.Sprintf("a%d: &a%[1]d {<<: [*a%[2]d, *a%[2]d], b: *a%[2]d}\n", i+1, i)
	}
	return map[string][2]string{
		"aliases":     {multiplyingAliases(20), "aliases add more than the limit"},
		"merges":      {merges, "aliases add more than the limit"},
		"flow lists":  {"a: " + strings.Repeat("[", depth) + strings.Repeat("]", depth), tooDeep},
		"flow maps":   {"a: " + strings.Repeat("{a: ", depth) + strings.Repeat("}", depth), tooDeep},
		"block lists": {strings.Repeat("- ", depth) + "a", tooDeep},
		"block keys":  {strings.Repeat("? ", depth) + "a", tooDeep},
		"JSON":        {strings.Repeat(`{"a":`, depth) + "1" + strings.Repeat("}", depth), tooDeep},
	}
}

func indent(text string) string { return "\n      " + strings.ReplaceAll(text, "\n", "\n      ") }

func TestLimitsOfNestingAndAliasesHoldForEveryCommand(t *testing.T) {
	for name, c := range unreadableTexts(200_000) {
		t.Run(name, func(t *testing.T) {
			wantRefusal(t, c[0], c[1], append(meshCommands, inputAsTests)...)
			if len(c[0]) > 256<<10 {
				wantRefusal(t, c[0], "limit of 256 KiB", installInput)
			}
			wantRefusal(t, unreadableTexts(30_000)[name][0], c[1], installInput)
		})
		t.Run(name+" in the mesh's settings", func(t *testing.T) {
			wantRefusal(t, "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: istio, namespace: istio-system}\ndata:\n  mesh: |"+indent(c[0]), c[1], meshCommands...)
		})
		t.Run(name+" in an annotation", func(t *testing.T) {
			pod := "apiVersion: v1\nkind: Pod\nspec: {containers: [{name: app, image: app}]}\nmetadata:\n  name: app\n  annotations:\n    proxy.istio.io/config: |"
			wantRefusal(t, pod+indent(c[0]), c[1], checkInput, injectInput)
		})
	}
}

func TestLimitsHoldForAnnotationsOfJSON(t *testing.T) {
	deep := strings.Repeat(`{"a":`, 200_000) + "1" + strings.Repeat("}", 200_000)
	for _, name := range []string{"sidecar.istio.io/userVolume", "sidecar.istio.io/userVolumeMount", "sidecar.istio.io/statsHistogramBuckets"} {
		pod := strings.Replace(configtest.Pod("app", ""), "labels: {}", "annotations: {"+name+": '"+deep+"'}", 1)
		wantRefusal(t, pod, name, checkInput, injectInput)
	}
}

// Aliases that stay just within their limit are expanded, and the result is then judged.
func TestLimitsLeaveWhatAliasesMakeSmallEnoughToJudge(t *testing.T) {
	many := func(item string) string { return "[" + strings.Repeat(item+",", 700) + "]" }
	rules := "apiVersion: networking.istio.io/v1\nkind: VirtualService\nmetadata: {name: web}\nstatus: {a: &a {match: " + many("{}") + "}}\nspec: {hosts: [web], http: " + many("*a") + "}"
	wantRefusal(t, rules, "needs route", checkInput, explainInput)
	wantRefusal(t, "a: &a "+many("x")+"\nb: "+many("*a"), "limit of 256 KiB", installInput)
}

func TestLimitsOfSizeHoldBeforeAFileIsParsed(t *testing.T) {
	dir := soundFolder(t, "")
	if err := os.Truncate(filepath.Join(dir, "in.yaml"), 1<<30); err != nil {
		t.Fatal(err)
	}
	wantRefusalIn(t, dir, "limit of 128 MiB", checkInput, injectInput, inputAsTests)
	wantRefusal(t, "spec: ["+strings.Repeat("a,", 8<<20)+"]", "limit of 256 KiB", installInput)
}

func TestLimitsHoldForHugeRegularExpressions(t *testing.T) {
	const tooMany = "limit of 500000 steps"
	route := func(name string, times int, expression string) string {
		return configtest.Object("VirtualService", name, "hosts: [web], http: [{directResponse: {status: 200}, match: ["+strings.Repeat("{uri: {regex: '"+expression+"'}},", times)+"]}]")
	}
	million := "(" + strings.Repeat("a", 1000) + "){1000}"
	var objects []string
	for i := range 1000 {
		objects = append(objects, route(fmt.Sprint("web", i), 1, million))
	}
	for name, c := range map[string][2]string{
		"long":                 {route("web", 1, strings.Repeat("a", 1<<20)), "limit of 1024 characters"},
		"nested repeats":       {route("web", 1, "((a{1000}){1000}){1000}"), "invalid repeat count"},
		"a million steps":      {route("web", 1, million), tooMany},
		"many in one object":   {route("web", 30_000, "[a-z]{1000}"), tooMany},
		"many objects":         {strings.Join(objects, "\n---\n"), tooMany},
		"large classes":        {route("web", 400, `^\pL{900}$`), tooMany},
		"many large classes":   {route("web", 1000, "(?i)["+strings.Repeat(`\pL`, 330)+"]"), tooMany},
		"wide, of either case": {route("web", 1000, "(?i)["+strings.Repeat(`B-\x{1e942}`, 90)+"]"), tooMany},
	} {
		t.Run(name, func(t *testing.T) {
			wantRefusal(t, c[0], c[1], checkInput, explainInput, testInput, diffInput, upInput)
		})
	}
}

func TestLimitsHoldForAPatternInCELThatIsSlowToParse(t *testing.T) {
	filter := `{filter: {expression: 'request.path.matches(r"(?i)[` + strings.Repeat("B-\U0001e942", 1300) + `]")'}},`
	wantRefusal(t, configtest.Object("Telemetry", "logs", "accessLogging: ["+strings.Repeat(filter, 8)+"]"), "over 5000 steps", checkInput)
}

// Whether one rule hides another is a search, which must end for valid expressions too.
func TestLimitsEndASearchAmongIntricateExpressions(t *testing.T) {
	var rules []string
	for i := range 40 {
		rules = append(rules, fmt.Sprintf("{directResponse: {status: 200}, match: [{uri: {regex: '/.*[a-%c](.?[a-m]?[^b]?){%d}x{20}'}}]}", 'a'+i%26, 900+i))
	}
	route := configtest.Object("VirtualService", "web", "hosts: [web], http: ["+strings.Join(rules, ",")+", {route: [{destination: {host: gone}}]}]")
	wantRefusal(t, route, "HostNotFound", checkInput)
	wantRefusal(t, configtest.App("web")+"\n---\n"+route, "not exhaustive", diffInput)
}
