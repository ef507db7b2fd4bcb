// Package version names the release that is running.
package version

import (
	"runtime/debug"
	"strings"

	"k8s.io/component-base/version"
)

// Get returns the version that make release has set, or else the module's, which
// go install records.
func Get() string {
	linked := version.Get().GitVersion
	if info, ok := debug.ReadBuildInfo(); ok && strings.HasPrefix(linked, "v0.0.0-master") {
		return info.Main.Version
	}
	return linked
}
