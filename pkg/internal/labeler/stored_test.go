package labeler

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/nodes"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/testbed"
	"github.com/aws-node-labeler/aws-node-labeler/tests/fakeaws"
)

// The files in storedDir are what the labeler of that commit stored, on the test bed and with a
// limit of 2. They never change. This is what had happened to its six Nodes:
//
//  1. They joined the group web. Their kubelets had set tier=gold, which a tag also describes.
//  2. Someone gave each of them the labels pci=theirs and rack=old, and took the taint soft off
//     the fifth. The sixth became impaired.
//  3. The tag of the NoExecute taint hard went and came back, so that two have it as NoSchedule.
//  4. The group got the mistaken tags. Two Nodes changed, and the other four wait.
//  5. The labeler stopped, and someone then approved the pause.
const storedDir = "testdata/d0752ad"

const (
	hardTag = policy.NodeTemplatePrefix + "taint/hard"
	softTag = policy.NodeTemplatePrefix + "taint/soft"
	roleTag = policy.NodeTemplatePrefix + "label/role"
	tierTag = policy.NodeTemplatePrefix + "label/tier"

	approvalKey = "approval.json"
)

var storedAt = time.Date(2026, time.December, 1, 12, 55, 0, 0, time.UTC)

// storedFleet is the cluster and the AWS account as that release left them.
type storedFleet struct {
	rig
	names    []string
	impaired string
}

func readStored[T v1.ConfigMap | []v1.Node](b *testbed.Bed, name string) (object T) {
	text, err := os.ReadFile(filepath.Join(storedDir, name))
	if err == nil {
		err = yaml.UnmarshalStrict(text, &object)
	}
	if err != nil {
		b.Fatal(err)
	}
	return object
}

// upgradeStoredFleet starts this build on what was stored, with or without the approval.
func upgradeStoredFleet(b *testbed.Bed, approved bool, args ...string) storedFleet {
	b.Sleep(time.Until(storedAt))
	b.AWS.Tag("web", fakeaws.Tags{hardTag: ":NoExecute", softTag: "a:PreferNoSchedule", roleTag: "web", tierTag: "gold"})
	b.AWS.Tag("web", fakeaws.Tags{teem: "web", pci: "ours", "rack": "new"})
	var f storedFleet
	for _, node := range readStored[[]v1.Node](b, "nodes.yaml") {
		// The fake gives its instances the same IDs and names each time.
		f.impaired = b.AWS.Launch(fakeaws.Instance{Group: "web", Age: time.Hour}).ID
		f.names = append(f.names, b.Cluster.Restore(&node))
	}
	b.AWS.Edit(f.impaired, func(instance *fakeaws.Instance) { instance.Impaired = "system" })

	configMap := readStored[v1.ConfigMap](b, "status.yaml")
	if !approved {
		delete(configMap.Data, approvalKey)
	}
	if _, err := b.Cluster.Client.CoreV1().ConfigMaps(configMap.Namespace).Create(b.Context(), &configMap, metav1.CreateOptions{}); err != nil {
		b.Fatal(err)
	}
	f.rig = standalone(b, append(args, ownCluster, "--"+policy.FlagConfig+"="+filepath.Join(storedDir, "policy.yaml"))...)
	return f
}

func TestUpgradeKeepsAStoredPauseAndWritesNoNode(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		// No limit is given, so the stored one has to apply.
		f := upgradeStoredFleet(b, false)
		f.Sleep(2 * time.Hour)
		f.have(f.names, pci+"=ours", 2, 4)
		if writes := b.Cluster.Attempts(); writes > 0 || f.warned(nodes.TaintWeakened) != 2 || len(b.Events(nodes.RecordTampered)) > 0 {
			b.Errorf("made %d writes, and raised %v", writes, b.Events(""))
		}
	})
}

func TestStoredApprovalStillApplies(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		f := upgradeStoredFleet(b, true)
		f.have(f.names, pci+"=ours", 6, 0)
		f.have(f.names, "rack=new", 6, 0)
		f.have(f.names, team+"=web", 0, 0)
	})
}

func TestStoredNotesStillUndoTheMistake(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		// With this limit, only an undo can change a Node.
		f := upgradeStoredFleet(b, false, limit+"0")
		f.Sleep(2 * time.Hour)
		b.AWS.Untag("web", teem, pci, "rack")
		b.AWS.Tag("web", fakeaws.Tags{team: "web"})
		for entry, want := range map[string]int{team + "=web": 6, pci + "=theirs": 6, "rack=old": 6, teem + "=web": 0} {
			f.have(f.names, entry, want, 0)
		}
	})
}

func TestStoredBasisStillTellsThatAFactHasChanged(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		f := upgradeStoredFleet(b, false, limit+"0")
		f.have(f.names, "example.com/impaired:NoSchedule", 1, 4)
		b.AWS.Edit(f.impaired, func(instance *fakeaws.Instance) { instance.Impaired = "" })
		f.have(f.names, "example.com/impaired:NoSchedule", 0, 4)
	})
}

func TestStoredRecordsStillSayWhatIsTheLabelers(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		f := upgradeStoredFleet(b, true, unlimited()...)
		f.have(f.names, "soft=a:PreferNoSchedule", 5, 0)
		b.AWS.Untag("web", hardTag, softTag, roleTag, tierTag)
		f = storedFleet{rig: f.restart(unlimited(ownCluster, "--"+policy.FlagAutoscalerTags)...), names: f.names}
		f.have(f.names, "tier=gold", 6, 0)
		f.have(f.names, "rack=old", 6, 0)
		for _, entry := range []string{"role=web", pci + "=ours", "rack=new", "example.com/group=web"} {
			f.have(f.names, entry, 0, 0)
		}
		for _, name := range f.names {
			f.hasTaints(name)
		}
	})
}
