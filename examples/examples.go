// Package examples holds the one that clew init writes.
package examples

import (
	"embed"
	"io/fs"
)

//go:embed shop/*.yaml shop/*.clewtest
var all embed.FS

// Shop returns the shop's manifests and its tests.
func Shop() fs.FS {
	shop, _ := fs.Sub(all, "shop") // it fails only for a malformed name
	return shop
}
