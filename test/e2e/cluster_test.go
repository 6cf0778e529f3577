//go:build e2e

// Package e2e runs Clew on a real cluster, as a user would: with clew and kubectl. `make e2e` starts it.
//
// Tests that change the installation run one at a time, and each sets up what it needs. The others
// then run side by side, on one installation and each in a namespace of its own.
package e2e

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"
)

const (
	system = "istio-system"
	// patience is far more than anything takes, so that a slow machine fails no test.
	patience = 3 * time.Minute
	timeout  = "--timeout=3m"
)

func TestMain(m *testing.M) {
	// They would install into, and purge, whatever cluster kubectl leads to.
	if os.Getenv("CLEW") == "" || !strings.HasPrefix(os.Getenv("KUBECONFIG"), filepath.Clean(os.Getenv("TESTCLUSTER_DIR"))+"/") {
		fmt.Fprintln(os.Stderr, "run these tests with make e2e")
		os.Exit(2)
	}
	os.Exit(m.Run())
}

// result is what a command printed.
type result struct {
	out, messages string
	err           error
}

func try(input, program string, args ...string) result {
	if program == "clew" {
		program = os.Getenv("CLEW")
	}
	var out, messages bytes.Buffer
	cmd := exec.Command(program, args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(input), &out, &messages
	if err := cmd.Run(); err != nil {
		return result{out.String(), messages.String(), fmt.Errorf("%s %s: %w\n%s%s", filepath.Base(program), strings.Join(args, " "), err, &out, &messages)}
	}
	return result{out.String(), messages.String(), nil}
}

func (r result) must(t *testing.T) string {
	t.Helper()
	if r.err != nil {
		t.Fatal(r.err)
	}
	return r.out
}

// fails demands a failure whose message has each of the given parts.
func (r result) fails(t *testing.T, parts ...string) {
	t.Helper()
	if r.err == nil {
		t.Fatalf("the command did not fail: %s%s", r.out, r.messages)
	}
	wantParts(t, r.messages, parts...)
}

func wantParts(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

func kubectl(t *testing.T, args ...string) string {
	t.Helper()
	return try("", "kubectl", args...).must(t)
}

func clew(t *testing.T, args ...string) string {
	t.Helper()
	return try("", "clew", args...).must(t)
}

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%v: %s", err, text)
	}
	return value
}

func get[T any](t *testing.T, args ...string) T {
	t.Helper()
	return decode[T](t, kubectl(t, append([]string{"get", "-o", "json"}, args...)...))
}

// eventually waits until check passes.
func eventually(t *testing.T, check func() error) {
	t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(250 * time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatal(err)
		}
	}
}

func unless(ok bool, format string, args ...any) error {
	if ok {
		return nil
	}
	return fmt.Errorf(format, args...)
}

func writeFile(t *testing.T, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// installArgs gives two replicas, so that every test also shows that they work together.
func installArgs(more ...string) []string {
	return append([]string{"install", "--set", "tag=e2e", "--set", "components.pilot.k8s.replicaCount=2"}, more...)
}

// install returns what the command said.
func install(t *testing.T, more ...string) string {
	t.Helper()
	done := try("", "clew", installArgs(more...)...)
	done.must(t)
	explainFailure(t, system)
	return done.messages
}

// purge leaves a cluster that has never seen Clew.
func purge(t *testing.T) {
	t.Helper()
	clew(t, "uninstall", "--purge", "-y")
	kubectl(t, "delete", "namespace", system, "--ignore-not-found", timeout)
}

var sharedMesh = sync.OnceValue(func() error { return try("", "clew", installArgs()...).err })

// inSharedMesh has a test run beside others, and gives it a namespace with injection.
func inSharedMesh(t *testing.T) *namespace {
	t.Helper()
	t.Parallel()
	if err := sharedMesh(); err != nil {
		t.Fatal(err)
	}
	explainFailure(t, system)
	return newNamespace(t, "istio-injection: enabled")
}

// explainFailure prints what is known of a namespace if the test fails. test/e2e/failures.awk knows its first words.
func explainFailure(t *testing.T, namespace string) {
	t.Cleanup(func() {
		if !t.Failed() {
			return
		}
		pods := try("", "kubectl", "-n", namespace, "get", "pods", "-o", "wide")
		warnings := try("", "kubectl", "-n", namespace, "events", "--types=Warning")
		t.Logf("the state of the namespace %s:\n%s%s%s", namespace, pods.out, pods.messages, warnings.out)
		for pod := range strings.FieldsSeq(try("", "kubectl", "-n", namespace, "get", "pods", "-o", "name").out) {
			logs := try("", "kubectl", "-n", namespace, "logs", pod, "--all-containers", "--prefix", "--tail=30", "--ignore-errors")
			t.Log(logs.out, errors.Unwrap(logs.err))
		}
	})
}
