package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/aws-node-labeler/aws-node-labeler/tests/fakeaws"
	"github.com/aws-node-labeler/aws-node-labeler/tests/harness"
)

// lastRelease is the commit that a rollback leads to.
const lastRelease = "e6835e8"

// buildingLastRelease lets one test build at a time, so that the others find the commands up to date.
var buildingLastRelease sync.Mutex

// buildLastRelease builds its commands from the repository's history.
func buildLastRelease(t *testing.T) (manager, plugin string) {
	buildingLastRelease.Lock()
	defer buildingLastRelease.Unlock()
	dir, bin := t.TempDir(), filepath.Join(root, "bin", lastRelease)
	archive := filepath.Join(dir, "source.tar")
	if out, err := exec.CommandContext(t.Context(), "git", "-C", root, "archive", "--output", archive, lastRelease).CombinedOutput(); err != nil {
		t.Skipf("this checkout has no commit %s: %v: %s", lastRelease, err, out)
	}
	for _, command := range [][]string{{"tar", "-xf", archive}, {"go", "build", "-o", bin + "/", "./cmd/..."}} {
		cmd := exec.CommandContext(t.Context(), command[0], command[1:]...)
		// The release has its own go.mod, whichever minor is being tested.
		cmd.Dir, cmd.Env = dir, append(os.Environ(), "GOFLAGS="+os.Getenv("GOFLAGS")+" -modfile=go.mod")
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%v: %v: %s", command, err, out)
		}
	}
	return filepath.Join(bin, filepath.Base(managerBinary)), filepath.Join(bin, filepath.Base(pluginBinary))
}

func TestReleasesTakeOverEachOthersPause(t *testing.T) {
	e := newPrivateEnv(t)
	oldManager, oldPlugin := buildLastRelease(t)
	var leader *harness.Manager
	lead := func(binary string, flags ...string) {
		if leader != nil {
			leader.Terminate()
		}
		leader = e.start(binary, harness.StandaloneFlags(slices.Concat([]string{fastResync, autoscalerTags, allowPCI}, flags)...)...)
	}
	e.aws.Tag("web", tags{ns + "team": "web", caTaint + "hard": ":NoExecute"})
	_, nodes := e.fleet(6, fakeaws.Instance{Group: "web"}, harness.Startup)
	waitForAll := func(checks ...check) {
		t.Helper()
		e.must(e.history.WaitFor(t.Context(), timeout, nodes, all(checks...)))
		e.waitStatus(0, "6 labelled")
	}
	lead(oldManager, "--node-labeler-max-disruption=2")
	e.joinAll(nodes, open)

	t.Log("this build takes over the last release's pause, and undoes its mistake")
	e.aws.Untag("web", ns+"team")
	e.aws.Tag("web", tags{ns + "teem": "web"})
	e.waitStatus(1, "4 paused")
	lead(managerBinary)
	e.waitStatus(1, "4 paused", "kept from an earlier configuration")
	e.aws.Untag("web", ns+"teem")
	e.aws.Tag("web", tags{ns + "team": "web"})
	waitForAll(label(ns+"team", "web"), noLabel(ns+"teem"))

	t.Log("this build writes each new field of the record, the notes and the status")
	for _, node := range nodes {
		e.edit(node.Name, setLabel(pciLabel, "theirs"))
	}
	e.aws.Untag("web", caTaint+"hard")
	e.waitStatus(1, "4 paused")
	e.aws.Tag("web", tags{caTaint + "hard": ":NoExecute", pciLabel: "ours"})
	e.waitStatus(1, "TaintWeakened on 2 Nodes", `4 Nodes: change label "`+pciLabel+`=ours"`)
	counted := func() int {
		return len(slices.DeleteFunc(slices.Clone(nodes), func(node *v1.Node) bool {
			text := e.get(node.Name).Annotations[record]
			return !strings.Contains(text, "standIns") || !strings.Contains(text, "overwritten")
		}))
	}
	e.resyncs(4)
	if n := counted(); n != 2 {
		t.Fatalf("%d records have the new fields", n)
	}

	t.Log("the last release takes that pause over, approves it, and can remove what this build set")
	lead(oldManager)
	e.resyncs(3)
	e.waitStatus(1, "4 paused")
	run(t, []string{"KUBECONFIG=" + e.cluster.Kubeconfig}, "", oldPlugin, "approve", "--confirm").ok(t)
	waitForAll(label(pciLabel, "ours"))
	lead(oldManager, "--node-labeler-max-disruption=100%")
	e.aws.Untag("web", caTaint+"hard", pciLabel)
	waitForAll(noLabel(pciLabel), taints())
	if strings.Contains(e.kubectl("", "get", "events"), "RecordTampered") {
		t.Error("a release took the other's record for a forgery")
	}
}
