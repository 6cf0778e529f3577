// Package version says which build of Clew is running.
package version

import (
	"runtime"
	"runtime/debug"
	"strings"
)

// Info describes a build.
type Info struct {
	// Version is that of the module, or "devel" for a build that the Go tool gave none.
	Version  string `json:"version"`
	Commit   string `json:"commit,omitempty"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

// Get describes this build.
func Get() Info {
	build, _ := debug.ReadBuildInfo()
	info := Of(build)
	info.Go, info.Platform = runtime.Version(), runtime.GOOS+"/"+runtime.GOARCH
	return info
}

// Of returns the version and the commit of any build of Clew. build may be nil.
func Of(build *debug.BuildInfo) Info {
	info := Info{Version: "devel"}
	if build == nil {
		return info
	}
	if v := build.Main.Version; v != "" && v != "(devel)" {
		info.Version = v
	}
	for _, setting := range build.Settings {
		if setting.Key == "vcs.revision" {
			info.Commit = setting.Value
		}
	}
	return info
}

// Tag returns the version as an image's tag, which cannot hold a plus sign.
func (i Info) Tag() string { return strings.ReplaceAll(i.Version, "+", "-") }
