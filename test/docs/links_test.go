// Package docs_test holds the documentation to what is so.
package docs_test

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"
)

const repository = "../.."

func TestEveryLinkResolves(t *testing.T) {
	checked, broken := brokenLinks(t, os.DirFS(repository))
	if checked == 0 {
		t.Fatal("no link was found")
	}
	for _, link := range broken {
		t.Error(link)
	}
}

func TestTheReadmeLinksEveryPage(t *testing.T) {
	tree := os.DirFS(repository)
	targets := linkTargets(readPage(t, tree, "README.md"))
	pages, _ := fs.Glob(tree, "docs/*.md") // the pattern is well formed
	for _, page := range pages {
		if !slices.Contains(targets, page) {
			t.Errorf("README.md does not link %s", page)
		}
	}
}

func TestABrokenLinkIsFound(t *testing.T) {
	_, broken := brokenLinks(t, fstest.MapFS{
		"a.md": {Data: []byte("# Top\n[good](docs/b.md#clew-up-again) [twin](docs/b.md#twin-1) [own](#top) [far](https://example.com/x) `[code](none.md)`\n" +
			"[file](docs/B.md) [over\ntwo lines](docs/b.md#comment) ![image](none.png)\n")},
		"docs/b.md": {Data: []byte("## `clew up`, again\n## Twin\n## Twin\n```sh\n# comment\n```\n[up](../a.md#gone) [folder](../docs)\n")},
	})
	want := []string{"a.md: docs/B.md: no such file", "a.md: docs/b.md#comment: no such heading", "a.md: none.png: no such file", "docs/b.md: ../a.md#gone: no such heading"}
	if diff := cmp.Diff(want, broken); diff != "" {
		t.Error(diff)
	}
}

// brokenLinks looks at those within the tree, and dials nothing.
func brokenLinks(t *testing.T, tree fs.FS) (checked int, broken []string) {
	t.Helper()
	for _, page := range markdownFiles(t, tree) {
		for _, target := range linkTargets(readPage(t, tree, page)) {
			if strings.Contains(target, ":") {
				continue
			}
			checked++
			file, anchor, hasAnchor := strings.Cut(target, "#")
			if file == "" {
				file = path.Base(page)
			}
			file = path.Join(path.Dir(page), file)
			if _, err := fs.Stat(tree, file); err != nil {
				broken = append(broken, fmt.Sprintf("%s: %s: no such file", page, target))
			} else if hasAnchor && !slices.Contains(headingAnchors(readPage(t, tree, file)), anchor) {
				broken = append(broken, fmt.Sprintf("%s: %s: no such heading", page, target))
			}
		}
	}
	return checked, broken
}

func markdownFiles(t *testing.T, tree fs.FS) (names []string) {
	t.Helper()
	err := fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && (name == "bin" || name != "." && strings.HasPrefix(entry.Name(), ".")):
			return fs.SkipDir // what is built or fetched there is not ours
		case path.Ext(name) == ".md":
			names = append(names, name)
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return names
}

func readPage(t *testing.T, tree fs.FS, name string) string {
	t.Helper()
	text, err := fs.ReadFile(tree, name)
	if err != nil {
		t.Fatal(err)
	}
	return strings.ReplaceAll(string(text), "\r\n", "\n")
}

var (
	fencedBlock = regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```$")
	codeSpan    = regexp.MustCompile("`([^`\n]+)`")
	linkEnd     = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	headingLine = regexp.MustCompile(`(?m)^#+ (.+)$`)
	notInAnchor = regexp.MustCompile(`[^\pL\pN _-]`)
)

func linkTargets(page string) (targets []string) {
	prose := codeSpan.ReplaceAllString(fencedBlock.ReplaceAllString(page, ""), "")
	for _, link := range linkEnd.FindAllStringSubmatch(prose, -1) {
		targets = append(targets, link[1])
	}
	return targets
}

// headingAnchors names them as GitHub does.
func headingAnchors(page string) (anchors []string) {
	seen := map[string]int{}
	for _, heading := range headingLine.FindAllStringSubmatch(fencedBlock.ReplaceAllString(page, ""), -1) {
		words := notInAnchor.ReplaceAllString(strings.ToLower(linkEnd.ReplaceAllString(heading[1], "")), "")
		anchor := strings.ReplaceAll(words, " ", "-")
		if seen[anchor]++; seen[anchor] > 1 {
			anchor = fmt.Sprint(anchor, "-", seen[anchor]-1)
		}
		anchors = append(anchors, anchor)
	}
	return anchors
}
