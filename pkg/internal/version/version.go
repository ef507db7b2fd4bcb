// Package version names the release that is running.
package version

import (
	"cmp"
	"fmt"
	"runtime/debug"
	"strings"

	"k8s.io/component-base/version"
)

// source is the version of this source tree. The Makefile reads it from here, and
// `make generate` copies it to the chart and the examples.
const source = "v0.3.0"

const (
	stockModule  = "k8s.io/cloud-provider-aws"
	commitLength = 12
)

// commit is set by the Makefile, through the linker.
var commit string

// Build says what a binary was built from.
type Build struct {
	Version string
	// Commit is empty if the build has left no trace of it.
	Commit string
	// Stock is the version of the stock controllers, if the binary has them.
	Stock string
}

// Get describes the running binary.
func Get() Build {
	info, _ := debug.ReadBuildInfo()
	return describe(version.Get().GitVersion, commit, cmp.Or(info, &debug.BuildInfo{}))
}

// describe prefers what the linker has set to what Go has recorded.
func describe(linkedVersion, linkedCommit string, info *debug.BuildInfo) Build {
	b := Build{Version: source}
	if strings.HasPrefix(info.Main.Version, "v") {
		b.Version = info.Main.Version
	}
	for _, setting := range info.Settings {
		if setting.Key == "vcs.revision" {
			b.Commit = setting.Value
		}
	}
	for _, module := range info.Deps {
		if module.Path == stockModule {
			b.Stock = cmp.Or(module.Replace, module).Version
		}
	}

	if !strings.HasPrefix(linkedVersion, "v0.0.0-master") {
		b.Version = linkedVersion
	}
	b.Commit = cmp.Or(linkedCommit, b.Commit)
	b.Commit = b.Commit[:min(len(b.Commit), commitLength)]
	return b
}

func (b Build) String() string {
	return fmt.Sprintf("%s (commit %s)", b.Version, cmp.Or(b.Commit, "unknown"))
}
