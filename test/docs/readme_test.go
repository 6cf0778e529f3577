package docs_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

// commandTimeout only ends a command that hangs, and leaves room for a machine that is busy.
const commandTimeout = 2 * time.Minute

// shownCommand is one of the README's, and what it is shown to print, if anything.
type shownCommand struct{ line, output string }

func TestTheReadmesCommandsWork(t *testing.T) {
	readme := readPage(t, os.DirFS(repository), "README.md")
	commands, err := commandsOf(readme)
	if err != nil || len(commands) == 0 {
		t.Fatalf("found %d commands: %v", len(commands), err)
	}
	clew := installClew(t)
	for _, command := range commands {
		t.Run(command.line, func(t *testing.T) {
			treat, words, err := treatmentOf(command.line)
			if err != nil {
				t.Fatal(err)
			}
			treat(newReader(t, clew), words, command.output)
		})
	}
	for _, span := range codeSpan.FindAllStringSubmatch(fencedBlock.ReplaceAllString(readme, ""), -1) {
		if words := strings.Fields(span[1]); len(words) > 1 && words[0] == "clew" {
			t.Run("in prose: "+span[1], func(t *testing.T) { newReader(t, clew).parses(words, "") })
		}
	}
}

func TestACommandThatIsNotKnownFails(t *testing.T) {
	for _, line := range []string{"helm install clew", "clew rollback", "clew tap -n shop", "clew check -f . | head", "go run ./tools/images"} {
		if _, _, err := treatmentOf(line); err == nil {
			t.Errorf("%q has a treatment", line)
		}
	}
	for _, page := range []string{"```bash\nclew init\n```", "Type:\n\n    clew init\n", "```console\nclew init\n```"} {
		if _, err := commandsOf(page); err == nil {
			t.Errorf("the command in %q was passed over", page)
		}
	}
}

// commandsOf refuses any block in which it might overlook one.
func commandsOf(page string) (commands []shownCommand, _ error) {
	if strings.Contains(fencedBlock.ReplaceAllString(page, ""), "\n\n    ") {
		return nil, errors.New("an indented block must be fenced, as sh or console")
	}
	for _, block := range fencedBlock.FindAllStringSubmatch(page, -1) {
		switch language, text := block[1], block[2]; {
		case language == "sh":
			for line := range strings.Lines(text) {
				line, _, _ = strings.Cut(line, " # ")
				commands = append(commands, shownCommand{line: strings.TrimSpace(line)})
			}
		case language == "console" && strings.HasPrefix(text, "$ "):
			for _, session := range strings.Split("\n"+text, "\n$ ")[1:] {
				line, output, _ := strings.Cut(session, "\n")
				commands = append(commands, shownCommand{line, output})
			}
		default:
			return nil, fmt.Errorf("a block must be sh, or console with a prompt: %s", block[0])
		}
	}
	return commands, nil
}

// treatment holds a command, given as its words, to what the README says of it.
type treatment func(r reader, words []string, output string)

// treatments are tried in order. A command that none takes fails the test.
var treatments = []struct {
	command *regexp.Regexp
	treat   treatment
}{
	{regexp.MustCompile(`^go install \./cmd/clew$`), nil}, // which installClew has run
	{regexp.MustCompile(`^go test \./\.\.\.$`), nil},      // which is running this
	{regexp.MustCompile(`^clew up `), reader.serves},
	{regexp.MustCompile(`^clew tap --up `), reader.taps},
	{regexp.MustCompile(`^clew diff HEAD:`), reader.succeedsInGit},
	{regexp.MustCompile(`^clew (init|(check|test|explain) -f )`), reader.succeeds},
	{regexp.MustCompile(`^clew install `), reader.succeedsAsDryRun},
	{regexp.MustCompile(`^clew (status|doctor|explain --from)\b`), reader.parses},
	{regexp.MustCompile(`^make `), reader.isInMakefile},
	{regexp.MustCompile(`^kubectl `), reader.namesFilesThatExist},
}

func treatmentOf(line string) (treatment, []string, error) {
	if strings.ContainsAny(line, "|&;<>()$`\\\"'*") {
		return nil, nil, fmt.Errorf("%q needs a shell", line)
	}
	line = strings.Replace(line, "go run ./cmd/clew ", "clew ", 1)
	for _, known := range treatments {
		switch {
		case !known.command.MatchString(line):
		case known.treat == nil:
			return func(r reader, _ []string, _ string) { r.Skip("this test rests on it") }, nil, nil
		default:
			return known.treat, strings.Fields(line), nil
		}
	}
	return nil, nil, fmt.Errorf("the test does not know how to treat %q; add it to treatments", line)
}

func installClew(t *testing.T) (program string) {
	t.Helper()
	folder := t.TempDir()
	cmd := exec.CommandContext(t.Context(), "go", "install", "./cmd/clew")
	cmd.Dir, cmd.Env = repository, append(os.Environ(), "GOBIN="+folder)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return filepath.Join(folder, "clew")
}

// reader is somebody who follows the README, with a copy of the examples and no cluster.
type reader struct {
	*testing.T
	clew, folder string
}

func newReader(t *testing.T, clew string) reader {
	t.Helper()
	r := reader{t, clew, t.TempDir()}
	if err := os.CopyFS(filepath.Join(r.folder, "examples"), os.DirFS(filepath.Join(repository, "examples"))); err != nil {
		t.Fatal(err)
	}
	return r
}

func (r reader) command(words ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(context.Background(), commandTimeout)
	r.Cleanup(cancel)
	program := words[0]
	if program == "clew" {
		program = r.clew
	}
	cmd := exec.CommandContext(ctx, program, words[1:]...)
	// Under a git hook, git's variables would lead to the real repository.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool { return strings.HasPrefix(variable, "GIT_") })
	cmd.Env = append(cmd.Env, "HOME="+r.folder, "KUBECONFIG="+filepath.Join(r.folder, "none"), "KUBERNETES_SERVICE_HOST=")
	cmd.Dir = r.folder
	return cmd
}

// run returns the standard output of a command, which must succeed.
func (r reader) run(words ...string) string {
	r.Helper()
	var stderr strings.Builder
	cmd := r.command(words...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		r.Fatalf("%s: %v\n%s%s", words, err, out, &stderr)
	}
	return filepath.ToSlash(string(out))
}

func (r reader) compare(shown, printed string) {
	r.Helper()
	if diff := cmp.Diff(shown, printed); shown != "" && diff != "" {
		r.Errorf("-the README +what was printed:\n%s", diff)
	}
}

func (r reader) succeeds(words []string, output string) { r.compare(output, r.run(words...)) }

func (r reader) succeedsInGit(words []string, output string) {
	if _, err := exec.LookPath("git"); err != nil {
		r.Skip(err)
	}
	r.run("git", "init")
	r.run("git", "add", ".")
	r.run("git", "-c", "user.name=reader", "-c", "user.email=reader@example.com", "commit", "-m", "Start")
	r.succeeds(words, output)
}

// succeedsAsDryRun judges the settings too, which parsing would not.
func (r reader) succeedsAsDryRun(words []string, _ string) {
	if !strings.Contains(r.run(append(words, "--dry-run")...), "kind: Deployment") {
		r.Error("it would install no Deployment")
	}
}

// parses rests on this: flags are read before --help is acted on.
func (r reader) parses(words []string, _ string) { r.run(append(words, "--help")...) }

func (r reader) isInMakefile(words []string, _ string) {
	makefile := readPage(r.T, os.DirFS(repository), "Makefile")
	for _, word := range words[1:] {
		want := "\n" + word + ":"
		if variable, _, isVariable := strings.Cut(word, "="); isVariable {
			want = "$(" + variable + ")"
		}
		if !strings.Contains(makefile, want) {
			r.Errorf("the Makefile knows nothing of %s", word)
		}
	}
}

// namesFilesThatExist is all that can be said of kubectl's commands without kubectl.
func (r reader) namesFilesThatExist(words []string, _ string) {
	i := slices.Index(words, "-f")
	if i < 0 {
		r.Skip("it needs kubectl, and names no file")
	}
	if _, err := os.Stat(filepath.Join(r.folder, words[i+1])); err != nil {
		r.Error(err)
	}
}

// runningMesh is a clew up, and all that it has printed so far on either stream.
type runningMesh struct {
	reader
	lines   *bufio.Scanner
	printed strings.Builder
}

// up starts a mesh on free ports, and returns once it serves. It is stopped when the test ends.
func (r reader) up(words ...string) *runningMesh {
	r.Helper()
	cmd := r.command(append(words, "--port", "0", "--dashboard-port", "0")...)
	out, err := cmd.StdoutPipe()
	if err != nil {
		r.Fatal(err)
	}
	cmd.Stderr = cmd.Stdout
	if err := cmd.Start(); err != nil {
		r.Fatal(err)
	}
	r.Cleanup(func() {
		interrupted := runtime.GOOS != "windows" && cmd.Process.Signal(os.Interrupt) == nil
		if !interrupted {
			_ = cmd.Process.Kill() // it may have ended already
		}
		rest, _ := io.ReadAll(out)
		if err := cmd.Wait(); err != nil && interrupted {
			r.Errorf("after Ctrl-C: %v\n%s", err, rest)
		}
	})
	mesh := &runningMesh{reader: r, lines: bufio.NewScanner(out)}
	mesh.await("Ctrl-C stops the mesh")
	return mesh
}

func (m *runningMesh) await(text string) {
	m.Helper()
	for m.lines.Scan() {
		if m.printed.WriteString(m.lines.Text() + "\n"); strings.Contains(m.lines.Text(), text) {
			return
		}
	}
	m.Fatalf("clew up ended without printing %q:\n%s", text, &m.printed)
}

func (m *runningMesh) urlAfter(label string) string {
	m.Helper()
	found := regexp.MustCompile(label + ` (http://127\.0\.0\.1:\d+/)`).FindStringSubmatch(m.printed.String())
	if found == nil {
		m.Fatalf("no address follows %q in:\n%s", label, &m.printed)
	}
	return found[1]
}

func (r reader) serves(words []string, output string) {
	mesh := r.up(words...)
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: commandTimeout}
	response, err := client.Get(mesh.urlAfter("Try: curl"))
	if err != nil {
		r.Fatal(err)
	}
	defer response.Body.Close()
	if body, err := io.ReadAll(response.Body); err != nil || !strings.Contains(string(body), `"workload":"shop/web"`) {
		r.Fatalf("the gateway answered %s: %s (%v)", response.Status, body, err)
	}
	mesh.await(" GET ")
	r.compare(withoutChance(output), withoutChance(mesh.printed.String()))
}

// taps watches the mesh with the sample traffic that the README's picture shows.
func (r reader) taps(words []string, output string) {
	mesh := r.up("clew", "up", "-f", "examples/shop", "--traffic")
	words[slices.Index(words, "--up")] += "=" + mesh.urlAfter("Dashboard:")
	r.compare(withoutChance(output), withoutChance(r.run(append(words, "--count", "1")...)))
}

var leftToChance = regexp.MustCompile(`127\.0\.0\.1:\d+|\d\d:\d\d:\d\d\.\d+|\b[\d.]+m?s\b`)

// withoutChance masks ports and times, and the padding that depends on them.
func withoutChance(text string) string {
	return regexp.MustCompile(` +`).ReplaceAllString(leftToChance.ReplaceAllString(text, "*"), " ")
}
