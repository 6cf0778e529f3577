//go:build release && unix

// Package release starts from what users are given: an archive, or a clone. `make release-test` runs it on the last commit.
package release

import (
	"encoding/json"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

func run(t *testing.T, folder string, command ...string) string {
	t.Helper()
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Dir = folder
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%q: %v\n%s", command, err, output)
	}
	return string(output)
}

func clone(t *testing.T) string {
	t.Helper()
	folder := t.TempDir()
	run(t, folder, "git", "clone", "--quiet", "file://"+strings.TrimSpace(run(t, ".", "git", "rev-parse", "--show-toplevel")), ".")
	return folder
}

func only(t *testing.T, pattern ...string) string {
	t.Helper()
	found, err := filepath.Glob(filepath.Join(pattern...))
	if len(found) != 1 {
		t.Fatalf("%q has %q, %v", pattern, found, err)
	}
	return found[0]
}

func TestTwoClonesReleaseTheSameBytesAndTheArchiveWorksAlone(t *testing.T) {
	const version = "v1.999.0"
	var folders, sums [2]string
	for i := range folders {
		source, output := clone(t), t.TempDir()
		run(t, source, "git", "tag", version)
		run(t, source, "go", "run", "./tools/release", "-os", runtime.GOOS, "-arch", runtime.GOARCH, "-folder", output)
		if err := os.RemoveAll(source); err != nil {
			t.Fatal(err)
		}
		folders[i] = filepath.Join(output, version)
		sums[i] = run(t, folders[i], "cat", "SHA256SUMS")
	}
	if sums[0] != sums[1] {
		t.Errorf("one clone gave\n%sand the other\n%s", sums[0], sums[1])
	}
	checked := run(t, folders[0], "shasum", "--algorithm", "256", "--check", "SHA256SUMS")
	for _, asset := range []string{"clew_*.tar.gz", "clew-*.tgz", "image-clew_*.tar", "image-clew-proxy_*.tar", "image-clew-node_*.tar"} {
		if name := filepath.Base(only(t, folders[0], asset)); !strings.Contains(checked, name+": OK") {
			t.Errorf("%s has no checksum", name)
		}
	}

	unpacked := t.TempDir()
	run(t, unpacked, "tar", "-xzf", only(t, folders[0], "clew_*.tar.gz"))
	clew := only(t, unpacked, "*", "clew")
	if image := "/clew-proxy:" + version; !strings.Contains(run(t, unpacked, clew, "install", "--dry-run"), image) {
		t.Errorf("it does not install %s", image)
	}
	startAnew(t, clew)
}

func TestGoInstallInACloneGivesAProgramThatWorksAlone(t *testing.T) {
	source, programs := clone(t), t.TempDir()
	run(t, source, "env", "GOBIN="+programs, "go", "install", "./cmd/clew")
	if err := os.RemoveAll(source); err != nil {
		t.Fatal(err)
	}
	startAnew(t, filepath.Join(programs, "clew"))
}

// startAnew does in an empty folder what a new user would.
func startAnew(t *testing.T, clew string) {
	t.Helper()
	folder := t.TempDir()
	run(t, folder, clew, "init")
	run(t, folder, clew, "check", "-f", ".")
	if report := run(t, folder, clew, "test"); !strings.Contains(report, " passed") {
		t.Errorf("clew test printed:\n%s", report)
	}

	up := exec.CommandContext(t.Context(), clew, "up", "-f", ".", "--port", "0", "-o", "json")
	up.Dir, up.Stderr = folder, t.Output()
	out, err := up.StdoutPipe()
	if err == nil {
		err = up.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = up.Wait() }) // the test's context has killed it
	var mesh struct {
		Gateways [1]struct{ Ports map[string]string }
	}
	if err := json.NewDecoder(out).Decode(&mesh); err != nil {
		t.Fatal(err)
	}
	response, err := http.Get("http://" + mesh.Gateways[0].Ports["80"] + "/")
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if body, err := io.ReadAll(response.Body); err != nil || !strings.Contains(string(body), `"shop/web"`) {
		t.Errorf("the gateway answered %s: %s, %v", response.Status, body, err)
	}
}
