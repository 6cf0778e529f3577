package images

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/clewmesh/clew/internal/version"
)

const busyboxText = "BusyBox v1.2.3 (Debian 1:1.2.3-4+b1)\x00[\x00[[\x00busybox\x00sh\x00wget\x00another\x00string\x00"

// fakeProgram has an ELF header with one segment, and then the text.
func fakeProgram(machine elf.Machine, segment elf.ProgType, text string) []byte {
	header := elf.Header64{Machine: uint16(machine), Version: 1, Phoff: 64, Phentsize: 56, Phnum: 1}
	copy(header.Ident[:], elf.ELFMAG+"\x02\x01\x01")
	program := must(binary.Append(nil, binary.LittleEndian, header))
	return append(must(binary.Append(program, binary.LittleEndian, elf.Prog64{Type: uint32(segment)})), text...)
}

// unpacked returns a folder that looks like the package's.
func unpacked(t *testing.T, program []byte) string {
	t.Helper()
	root := t.TempDir()
	for name, content := range map[string][]byte{"bin/busybox": program, copyrightFile: []byte("theirs")} {
		file := filepath.Join(root, name)
		if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(file, content, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return root
}

func TestOnlyAStaticBusyboxForTheArchitectureIsTaken(t *testing.T) {
	good := unpacked(t, fakeProgram(elf.EM_AARCH64, elf.PT_LOAD, busyboxText))
	for cause, bad := range map[string]string{
		"the package is not in":  t.TempDir(),
		"is for x86_64":          unpacked(t, fakeProgram(elf.EM_X86_64, elf.PT_LOAD, busyboxText)),
		"needs shared libraries": unpacked(t, fakeProgram(elf.EM_AARCH64, elf.PT_INTERP, busyboxText)),
		"not a BusyBox":          unpacked(t, fakeProgram(elf.EM_AARCH64, elf.PT_LOAD, "")),
		"not a program":          unpacked(t, []byte(busyboxText)),
	} {
		if _, err := findBusybox([]string{bad}, "arm64"); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want %s", err, cause)
		}
		if found := must(findBusybox([]string{bad, good}, "arm64")); !slices.Equal(found.tools, []string{"[", "[[", "busybox", "sh", "wget"}) {
			t.Errorf("the tools are %q", found.tools)
		}
	}
}

func TestTheDebugImageIsBuiltWithBusyboxAndLeftOutWithout(t *testing.T) {
	machine, known := map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64}[runtime.GOARCH]
	if !known {
		t.Skip("the fake is for amd64 and arm64")
	}
	shell := fakeProgram(machine, elf.PT_LOAD, busyboxText)
	debug := tiny[0]
	debug.name, debug.shell = "debug", true
	both := []recipe{tiny[0], debug}
	o := Options{Hub: version.DefaultHub, Architectures: []string{runtime.GOARCH}, Folder: t.TempDir(), Busybox: []string{unpacked(t, shell)}}
	archive := filepath.Join(o.Folder, "debug.tar")

	if err := run(t.Context(), o, both, io.Discard); err != nil {
		t.Fatal(err)
	}
	image := must(tarball.ImageFromPath(archive, nil))
	config, files := must(image.ConfigFile()).Config, contents(image)
	if config.User != "65532:65532" || !strings.Contains(config.Labels[licensesLabel], "GPL-2.0-only") || config.Labels[titleLabel] != "debug" {
		t.Errorf("the user is %q, and the labels are %v", config.User, config.Labels)
	}
	if !bytes.Equal(files["/bin/busybox"], shell) || files[debug.entryPoint] == nil || string(files[copyrightFile]) != "theirs" ||
		!bytes.Contains(files["/usr/share/doc/busybox-static/NOTICE"], []byte("(Debian 1:1.2.3-4+b1)")) {
		t.Error("the shell, the program, the copyright or the notice is missing")
	}

	o.Busybox = []string{t.TempDir()}
	if err := run(t.Context(), o, both, io.Discard); err == nil || !strings.Contains(err.Error(), o.Busybox[0]) {
		t.Errorf("with a folder that was named and is empty: %v", err)
	}
	o.ShellOptional = true
	var out strings.Builder
	if err := run(t.Context(), o, both, &out); err != nil {
		t.Fatal(err)
	}
	if _, err := os.Stat(archive); err == nil {
		t.Error("the archive of the earlier build is still there")
	}
	for _, part := range []string{"tiny.tar", "debug is left out", "apt-get install busybox-static"} {
		if !strings.Contains(out.String(), part) {
			t.Errorf("%q is missing from:\n%s", part, &out)
		}
	}
}

func FuzzParseBusybox(f *testing.F) {
	f.Add(busyboxText)
	f.Fuzz(func(t *testing.T, text string) {
		found, err := parseBusybox(fakeProgram(elf.EM_X86_64, elf.PT_LOAD, text), "amd64")
		if err == nil && slices.ContainsFunc(found.tools, func(name string) bool { return !filepath.IsLocal(name) || strings.Contains(name, "/") }) {
			t.Errorf("a link would lie outside /bin: %q", found.tools)
		}
	})
}
