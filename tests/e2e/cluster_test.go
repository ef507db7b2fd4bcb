package e2e

import (
	"fmt"
	"math/bits"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/aws-node-labeler/aws-node-labeler/tests/fakeaws"
	"github.com/aws-node-labeler/aws-node-labeler/tests/harness"
)

func TestMisspeltClusterIDRemovesOnlyWhatHasNoTag(t *testing.T) {
	e := newEnv(t)
	flags := []string{fastResync, allowPCI, allowRoles}
	m := e.standalone(append(flags, clusterID)...)
	instance := e.launch(tags{ns + "team": "web", role + "web": "", pciLabel: "true"})
	name := e.join(instance, harness.Startup)
	e.eventually(name, open)
	m.Kill()

	m = e.standalone(append(flags, "--node-labeler-cluster-id=dmeo")...)
	e.waitEvent(name, "NodeIdentityMismatch", "dmeo", "--node-labeler-cluster-id")
	e.waitMetric(m, 1, "node_labeler_nodes", `state="identity-mismatch"`)
	e.aws.Tag(instance.ID, tags{ns + "new": "x"})
	e.aws.Untag(instance.ID, pciLabel)
	e.eventually(name, noLabel(pciLabel))
	e.opensWith(name, webPlan, label(role+"web", ""), noLabel(ns+"new"))
}

func TestTwoReleasesThatDisagreeBackOff(t *testing.T) {
	e := newEnv(t)
	releases := []*harness.Manager{e.inProcess(fastResync, recipeFlag("spot")), e.standalone(fastResync)}
	name := e.joinNew(fakeaws.Instance{Lifecycle: "spot"})
	e.waitEvent(name, "LabelConflict", "example.com/spot", "second release")
	before, started := len(e.history.Of(name)), time.Now()
	e.resyncs(5)
	// The delays double from one second, and each round is a write by each release.
	if writes, limit := len(e.history.Of(name))-before, len(releases)*(2+bits.Len(uint(time.Since(started).Seconds()))); writes > limit {
		t.Errorf("made %d writes in %s, want at most %d", writes, time.Since(started), limit)
	}
}

func TestEveryNodeOfALargeGroupGetsItsEvent(t *testing.T) {
	e := newEnv(t)
	e.aws.Tag("large", tags{ns + "bad": "a b"})
	_, nodes := e.fleet(3000, fakeaws.Instance{Group: "large"})
	e.joinAll(nodes)
	m := e.standalone(autoscalerTags, tuned[0], tuned[1])
	e.waitMetric(m, 3000, "node_labeler_warnings_total", `reason="TagSkipped"`)
	e.until(func() error {
		time.Sleep(time.Second)
		told := sets.New[string]()
		for _, event := range e.events("") {
			if event.Reason == "TagSkipped" {
				told.Insert(event.InvolvedObject.Name)
			}
		}
		if told.Len() < len(nodes) {
			return fmt.Errorf("%d of %d Nodes have their Event", told.Len(), len(nodes))
		}
		return nil
	})
}

// TestInProcessModeFindsItsClusterID has a cloud config with no ID, as a drop-in may.
func TestInProcessModeFindsItsClusterID(t *testing.T) {
	e := newEnv(t)
	metadata := fakeaws.StartMetadata(e.launch(nil))
	t.Cleanup(metadata.Close)
	cloudConfig := "--cloud-config=" + writeFile(t, "[Global]\nRegion = "+fakeaws.Region+"\n")
	e.serve(managerBinary, fakeaws.MetadataEnv(e.aws.URL(), metadata), harness.InProcessFlags(cloudConfig, allowPCI)...)

	e.opensWith(e.join(e.launch(tags{pciLabel: "true"}), harness.Uninitialized), label(pciLabel, "true"))
	other := e.aws.Launch(fakeaws.Instance{Foreign: true, Tags: tags{"kubernetes.io/cluster/other": "owned", pciLabel: "true"}})
	stranger := e.join(other, harness.Uninitialized)
	e.waitEvent(stranger, "NodeIdentityMismatch", "kubernetes.io/cluster/demo")
	e.eventually(stranger, caught, noLabel(pciLabel))

	t.Log("plan takes that ID from the status, also for a configuration that it is given")
	e.waitStatus(1, "clusterID=demo")
	contains(t, e.plugin("plan", stranger, allowPCI).ok(t), "identity mismatch", "kubernetes.io/cluster/demo")
}
