package version

import (
	"os"
	"runtime/debug"
	"strings"
	"testing"
)

func TestEveryKindOfBuild(t *testing.T) {
	const unlinked, hash = "v0.0.0-master+x", "0123456789abcdef0123456789abcdef01234567"
	for name, test := range map[string]struct{ version, commit, module, revision, want string }{
		"make release":           {"v2.0.0", hash, "(devel)", "", "v2.0.0 (commit 0123456789ab)"},
		"make build, or archive": {unlinked, hash, "(devel)", "", source + " (commit 0123456789ab)"},
		"go build":               {unlinked, "$", "v0.0.0-20260102030405-0123456789ab+dirty", hash, source + " (commit 0123456789ab)"},
		"go build on a tag":      {unlinked, "$", "v2.0.0", hash, "v2.0.0 (commit 0123456789ab)"},
		"go install @main":       {unlinked, "$", "v0.1.1-0.20260102030405-0123456789ab", "", source + " (commit 0123456789ab)"},
		"go install @v2.0.0":     {unlinked, "$", "v2.0.0", "", "v2.0.0 (commit unknown)"},
	} {
		info := &debug.BuildInfo{Main: debug.Module{Version: test.module}}
		if test.revision != "" {
			info.Settings = []debug.BuildSetting{{Key: "vcs.revision", Value: test.revision}}
		}
		if got := describe(test.version, test.commit, info).String(); got != test.want {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
}

func TestChartHasTheSameVersion(t *testing.T) {
	chart, err := os.ReadFile("../../../charts/aws-node-labeler/Chart.yaml")
	if err != nil || !strings.Contains(string(chart), "appVersion: "+source+"\n") {
		t.Errorf("Chart.yaml does not have the appVersion %s (%v)", source, err)
	}
}
