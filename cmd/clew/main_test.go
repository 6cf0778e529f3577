package main

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/rogpeppe/go-internal/testscript"
)

const root = "../.."

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"clew": main, "relay-app": relayApp})
}

// relayApp is a user's app. It answers with its arguments, its port, and what reviews answers to it.
func relayApp() {
	proxy, _ := url.Parse(os.Getenv("HTTP_PROXY"))
	client := http.Client{Transport: &http.Transport{Proxy: http.ProxyURL(proxy)}}
	fmt.Println("starting")
	err := http.ListenAndServe("127.0.0.1:"+os.Getenv("PORT"), http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintln(w, os.Args[1:], os.Getenv("PORT"))
		if response, err := client.Get("http://reviews:9080/"); err == nil {
			defer response.Body.Close()
			_, _ = io.Copy(w, response.Body)
		}
	}))
	fmt.Println(err)
}

func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			return os.CopyFS(env.WorkDir, os.DirFS(root+"/examples"))
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			// "refuses ARGS" runs clew, which must exit with 1.
			"refuses": func(ts *testscript.TestScript, _ bool, args []string) {
				err := ts.Exec("clew", args...)
				if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != 1 {
					ts.Fatalf("want exit status 1, got %v", err)
				}
			},
			// "fails ARGS" runs clew, which must exit with 2 and print nothing on standard output.
			"fails": func(ts *testscript.TestScript, _ bool, args []string) {
				err := ts.Exec("clew", args...)
				if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != 2 || ts.ReadFile("stdout") != "" {
					ts.Fatalf("want exit status 2 and no output, got %v", err)
				}
			},
		},
	})
}

func TestTheExplanationsAndDiffsInTheDocsAreReal(t *testing.T) {
	example := regexp.MustCompile("(?s)\\$ go run ./cmd/clew ((?:explain|diff) [^\n]*)\n(.*?)```")
	word := regexp.MustCompile(`'[^']*'|\S+`)
	for _, doc := range []string{"README.md", "examples/shop/README.md", "docs/explain.md", "docs/diff.md"} {
		text, err := os.ReadFile(filepath.Join(root, doc))
		examples := example.FindAllStringSubmatch(string(text), -1)
		if err != nil || len(examples) == 0 {
			t.Fatalf("%s has no example (%v)", doc, err)
		}
		for _, e := range examples {
			cmd := exec.Command("clew")
			for _, arg := range word.FindAllString(e[1], -1) {
				cmd.Args = append(cmd.Args, strings.Trim(arg, "'"))
			}
			cmd.Dir = root
			out, err := cmd.CombinedOutput()
			if strings.Contains(e[2], "Kinds of request that change") && cmd.ProcessState.ExitCode() == 1 {
				err = nil
			}
			if diff := cmp.Diff(e[2], filepath.ToSlash(string(out))); err != nil || diff != "" {
				t.Errorf("%s: clew %s (%v):\n%s", doc, e[1], err, diff)
			}
		}
	}
}
