package version

import (
	"os"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"strings"
	"testing"

	"github.com/aws-node-labeler/aws-node-labeler/tests/golden"
)

func TestEveryKindOfBuild(t *testing.T) {
	const unlinked, hash = "v0.0.0-master+x", "0123456789abcdef0123456789abcdef01234567"
	for name, test := range map[string]struct{ version, commit, module, revision, want string }{
		"make release":       {"v2.0.0", hash, "(devel)", "", "v2.0.0 (commit 0123456789ab)"},
		"make build":         {unlinked, hash, "(devel)", "", source + " (commit 0123456789ab)"},
		"go build on a tag":  {unlinked, "", "v2.0.0", hash, "v2.0.0 (commit 0123456789ab)"},
		"go install @main":   {unlinked, "", "v0.1.1-0.20260102030405-0123456789ab", "", "v0.1.1-0.20260102030405-0123456789ab (commit unknown)"},
		"go install @v2.0.0": {unlinked, "", "v2.0.0", "", "v2.0.0 (commit unknown)"},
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

func TestCopiesOfTheVersionAreCurrent(t *testing.T) {
	line := regexp.MustCompile(`(?m)^( *(?:version|appVersion|targetRevision|tag): v?)\d+\.\d+\.\d+\S*`)
	for _, file := range []string{"charts/aws-node-labeler/Chart.yaml", "deploy/gitops/argocd.yaml", "deploy/gitops/flux.yaml"} {
		path := filepath.Join("../../..", file)
		text, err := os.ReadFile(path)
		if err != nil || !line.Match(text) {
			t.Fatalf("found no version in %s (%v)", file, err)
		}
		golden.Check(t, path, line.ReplaceAllString(string(text), "${1}"+strings.TrimPrefix(source, "v")))
	}
}

func TestOnlyABuildThatIsNewerThanItsAPIServerIsWarnedOf(t *testing.T) {
	build := Build{Stock: "v1.35.3"}.Kubernetes()
	for apiServer, want := range map[string]bool{
		"v1.34.9-eks-113cf36": true, "v1.9.0": true, "v1.35.0": false, "v1.35.1+rke2r1": false, "v1.36.0-alpha.1": false, "": false,
	} {
		if got := SkewWarning(build, MinorOf(apiServer)); (got != "") != want {
			t.Errorf("on %q: got %q", apiServer, got)
		}
	}
	if got := SkewWarning("", "1.34"); got != "" {
		t.Errorf("for a build of an unknown minor: got %q", got)
	}
}
