package images

import (
	"archive/tar"
	"bytes"
	"crypto/x509"
	"debug/buildinfo"
	"debug/elf"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/clewmesh/clew/internal/version"
)

var tiny = []recipe{{name: "tiny", source: "./testdata/tiny", entryPoint: "/usr/local/bin/tiny"}}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func contents(image v1.Image) map[string][]byte {
	all := map[string][]byte{}
	flat := mutate.Extract(image)
	defer flat.Close()
	for files := tar.NewReader(flat); ; {
		header, err := files.Next()
		if errors.Is(err, io.EOF) {
			return all
		}
		if must(header, err).Typeflag == tar.TypeReg {
			all["/"+header.Name] = must(io.ReadAll(files))
		}
	}
}

func TestAnArchiveHoldsAStaticProgramThatIsNotRootAndIsTheSameEachTime(t *testing.T) {
	var archives [2][]byte
	for i := range archives {
		o := Options{Hub: version.DefaultHub, Architectures: []string{runtime.GOARCH}, Folder: t.TempDir()}
		if err := run(t.Context(), o, tiny, io.Discard); err != nil {
			t.Fatal(err)
		}
		archives[i] = must(os.ReadFile(filepath.Join(o.Folder, "tiny.tar")))
	}
	if !bytes.Equal(archives[0], archives[1]) {
		t.Error("two builds differ")
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(archives[0])), nil }
	image := must(tarball.Image(open, nil))
	config, files := must(image.ConfigFile()).Config, contents(image)
	if config.User != "1337:1337" || len(files) != 2 || !x509.NewCertPool().AppendCertsFromPEM(files[rootsFile]) {
		t.Errorf("the user is %q, with %d files and %d bytes of roots", config.User, len(files), len(files[rootsFile]))
	}
	program := bytes.NewReader(files[config.Entrypoint[0]])
	if must(elf.NewFile(program)).Section(".interp") != nil {
		t.Error("the program needs a loader, which the image lacks")
	}
	want := version.DefaultHub + "/tiny:" + version.Of(must(buildinfo.Read(program))).Tag()
	if got := must(tarball.LoadManifest(open))[0].RepoTags; len(got) != 1 || got[0] != want {
		t.Errorf("the archive names %q, want %s", got, want)
	}
}

func TestPushingUsesDockersCredentials(t *testing.T) {
	store := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user != "me" || password != "secret" {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		store.ServeHTTP(w, r)
	}))
	defer server.Close()
	host, docker := server.Listener.Addr().String(), t.TempDir()
	t.Setenv("DOCKER_CONFIG", docker)
	login := func(password string) {
		if err := os.WriteFile(filepath.Join(docker, "config.json"), []byte(`{"auths":{"`+host+`":{"username":"me","password":"`+password+`"}}}`), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	o := Options{Hub: host + "/mesh", Tag: "1.0", Architectures: []string{runtime.GOARCH}, Folder: t.TempDir(), Push: true}

	login("wrong")
	if err := run(t.Context(), o, tiny, io.Discard); err == nil || !strings.Contains(err.Error(), "401") {
		t.Errorf("with a wrong password: %v", err)
	}
	login("secret")
	var out strings.Builder
	if err := run(t.Context(), o, tiny, &out); err != nil {
		t.Fatal(err)
	}
	index := must(remote.Index(must(name.NewTag(o.Hub+"/tiny:1.0")), remote.WithAuthFromKeychain(authn.DefaultKeychain)))
	entry := must(index.IndexManifest()).Manifests[0]
	if !strings.Contains(out.String(), must(index.Digest()).String()) || entry.Platform.Architecture != runtime.GOARCH ||
		contents(must(index.Image(entry.Digest)))[tiny[0].entryPoint] == nil {
		t.Errorf("printed %q, and pushed %+v", out.String(), entry)
	}
}

func TestBadOptionsAreRefusedBeforeCompiling(t *testing.T) {
	for want, o := range map[string]Options{
		"name the registry":        {Hub: version.DefaultHub, Push: true},
		"give the port":            {Hub: "localhost/mesh", Push: true},
		"holds one architecture":   {Hub: version.DefaultHub, Architectures: []string{"amd64", "arm64"}},
		"not the name of an image": {Hub: version.DefaultHub, Tag: "a+b"},
	} {
		if err := o.check(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want %s", o, err, want)
		}
	}
}
