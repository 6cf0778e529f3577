// Package examples holds the one that clew init writes.
package examples

import (
	"embed"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

//go:embed shop/*.yaml shop/*.clewtest
var all embed.FS

// WriteShop writes the shop's manifests and its tests into a folder: all of them or, if one is there, none.
func WriteShop(folder string) (paths []string, _ error) {
	files, _ := fs.Sub(all, "shop") // it fails only for a malformed name
	entries, err := fs.ReadDir(files, ".")
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		path := filepath.Join(folder, entry.Name())
		if _, err := os.Lstat(path); err == nil {
			return nil, fmt.Errorf("%s exists, so nothing was written; name an empty folder, as in: clew init shop", path)
		}
		paths = append(paths, path)
	}
	return paths, os.CopyFS(folder, files) // which overwrites nothing either
}
