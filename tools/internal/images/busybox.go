package images

import (
	"bytes"
	"debug/elf"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// copyrightFile tells Debian's busybox-static from other builds, and goes into the image with it.
const copyrightFile = "/usr/share/doc/busybox-static/copyright"

// busybox is Debian's static build for one architecture.
type busybox struct {
	program, copyright []byte
	// version is the likes of "v1.35.0 (Debian 1:1.35.0-4)", by which its source can be found.
	version string
	tools   []string
}

// findBusybox looks in folders where the package is installed or unpacked.
func findBusybox(roots []string, architecture string) (*busybox, error) {
	var causes []string
	for _, root := range roots {
		found, err := readBusybox(root, architecture)
		if err == nil {
			return found, nil
		}
		causes = append(causes, err.Error())
	}
	return nil, fmt.Errorf(`found no busybox-static for %s: %s.
On Debian or Ubuntu, run apt-get install busybox-static. On another system, or for another architecture,
unpack the package from https://packages.debian.org/stable/busybox-static into a folder, and add BUSYBOX=FOLDER`,
		architecture, strings.Join(causes, "; "))
}

func readBusybox(root, architecture string) (*busybox, error) {
	copyright, err := os.ReadFile(filepath.Join(root, copyrightFile))
	if err != nil {
		return nil, fmt.Errorf("the package is not in %s", root)
	}
	file := filepath.Join(root, "usr", "bin", "busybox")
	if _, err := os.Stat(file); err != nil {
		file = filepath.Join(root, "bin", "busybox") // until Debian 12
	}
	program, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	found, err := parseBusybox(program, architecture)
	if err != nil {
		return nil, fmt.Errorf("%s %w", file, err)
	}
	found.copyright = copyright
	return found, nil
}

var (
	versionText = regexp.MustCompile(`BusyBox (v[\d.]+ \([ -(*-~]+\))`)
	// The names of its tools lie in one table, in order, which begins with the two spellings of test.
	toolTable = regexp.MustCompile(`\[\x00\[\[\x00(?:[a-z][\w.-]*\x00)+`)
)

// parseBusybox reads the program and does not run it, since it may be for another machine.
func parseBusybox(program []byte, architecture string) (*busybox, error) {
	machines := map[string]elf.Machine{
		"386": elf.EM_386, "amd64": elf.EM_X86_64, "arm": elf.EM_ARM, "arm64": elf.EM_AARCH64,
		"loong64": elf.EM_LOONGARCH, "ppc64le": elf.EM_PPC64, "riscv64": elf.EM_RISCV, "s390x": elf.EM_S390,
	}
	header, err := elf.NewFile(bytes.NewReader(program))
	switch {
	case err != nil:
		return nil, errors.New("is not a program for Linux")
	case header.Machine != machines[architecture]:
		return nil, fmt.Errorf("is for %s", strings.ToLower(strings.TrimPrefix(header.Machine.String(), "EM_")))
	case slices.ContainsFunc(header.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }):
		return nil, errors.New("needs shared libraries, which the image lacks")
	}
	var tools []string
	for name := range strings.SplitSeq(string(toolTable.Find(program)), "\x00") {
		if len(tools) > 0 && name <= tools[len(tools)-1] {
			break
		}
		tools = append(tools, name)
	}
	version := versionText.FindSubmatch(program)
	if version == nil || !slices.Contains(tools, "sh") {
		return nil, errors.New("is not a BusyBox with a shell")
	}
	return &busybox{program: program, version: string(version[1]), tools: tools}, nil
}
