package e2e

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/aws-node-labeler/aws-node-labeler/tests/fakeaws"
	"github.com/aws-node-labeler/aws-node-labeler/tests/harness"
)

const allResources = "--instance-tagger-resources=instance,volume,network-interface"

// tagger starts the tagger alone, in standalone mode.
func (e *env) tagger(flags ...string) *harness.Manager {
	e.Helper()
	e.Cleanup(func() {
		for _, call := range e.aws.OurCalls("DeleteTags") {
			if len(call.Tags) == 0 {
				e.Error("DeleteTags was sent without tags")
			}
		}
	})
	return e.start(managerBinary, append([]string{"--controllers=instance-tagger", "--feature-gates=InstanceTagger=true", clusterID}, flags...)...)
}

// waitTags waits until a resource has the tags, and none of the absent keys.
func (e *env) waitTags(id string, want tags, absent ...string) {
	e.Helper()
	e.until(func() error {
		got := e.aws.TagsOf(id)
		selected := maps.Clone(got)
		maps.DeleteFunc(selected, func(key, _ string) bool { _, wanted := want[key]; return !wanted && !slices.Contains(absent, key) })
		if !maps.Equal(selected, want) {
			return fmt.Errorf("%s has the tags %v, want %v and no %v", id, got, want, absent)
		}
		return nil
	})
}

func (e *env) joinWithLabels(instance fakeaws.Instance, labels map[string]string) string {
	e.Helper()
	node := harness.NodeFor(instance)
	maps.Copy(node.Labels, labels)
	return e.register(node).Name
}

// noMoreWrites asserts that two resyncs pass without a tag write.
func (e *env) noMoreWrites() {
	e.Helper()
	before := len(e.aws.OurCalls("CreateTags", "DeleteTags"))
	e.resyncs(2)
	if calls := e.aws.OurCalls("CreateTags", "DeleteTags")[before:]; len(calls) > 0 {
		e.Errorf("wrote tags at rest: %v", calls)
	}
}

func TestTagsFollowLabels(t *testing.T) {
	e := newEnv(t)
	flags := []string{fastResync, "--instance-tagger-labels=example.com/team=Team,env,tier,empty"}
	m := e.tagger(flags...)
	instance := e.launch(tags{"env": "prod"})
	name := e.joinWithLabels(instance, tags{"example.com/team": "web", "env": "prod", "tier": "a", "empty": ""})
	e.waitTags(instance.ID, tags{"Team": "web", "env": "prod", "tier": "a", "empty": ""})

	t.Log("a change, and drift")
	e.edit(name, setLabel("example.com/team", "db"))
	e.waitTags(instance.ID, tags{"Team": "db"})
	e.aws.Tag(instance.ID, tags{"Team": "drifted"})
	e.waitTags(instance.ID, tags{"Team": "db"})
	e.noMoreWrites()

	t.Log("removals while it is down: of its own tags, of the launch template's, and of one that someone took over")
	m.Kill()
	e.aws.Tag(instance.ID, tags{"tier": "theirs"})
	e.edit(name, func(node *v1.Node) { node.Labels = nil })
	m = e.tagger(flags...)
	e.waitTags(instance.ID, tags{"env": "prod", "tier": "theirs"}, "Team", "empty")

	t.Log("tags outlive the Node")
	e.edit(name, func(node *v1.Node) { node.Labels = tags{"example.com/team": "last"} })
	e.waitTags(instance.ID, tags{"Team": "last"})
	e.must(e.admin.Delete(t.Context(), name, metav1.DeleteOptions{}))
	e.waitMetric(m, 0, "node_labeler_cache_entries")
	e.waitTags(instance.ID, tags{"Team": "last", "env": "prod", "tier": "theirs"})
	e.hasEvents("")
}

func TestTaggerReachesOnlyLaunchVolumesAndThePrimaryInterface(t *testing.T) {
	e := newEnv(t)
	e.tagger(fastResync, "--instance-tagger-labels=team", allResources)
	instance := e.aws.Launch(fakeaws.Instance{
		Volumes: []fakeaws.Attachment{
			{ID: "vol-0000000a", After: time.Second},
			{ID: "vol-0000000b", After: time.Minute},
			{ID: "vol-0000000c", Tags: tags{"ebs.csi.aws.com/cluster": "true"}},
		},
		Interfaces: []fakeaws.Attachment{{ID: "eni-0000000a", Tags: tags{"node.k8s.amazonaws.com/instance_id": "x"}}},
	})
	name := e.joinWithLabels(instance, tags{"team": "web"})
	ours := []string{instance.ID, instance.Volumes[0].ID, "vol-0000000a", instance.Interfaces[0].ID}
	for _, id := range ours {
		e.waitTags(id, tags{"team": "web"})
	}
	e.aws.Untag("vol-0000000a", "team")
	e.waitTags("vol-0000000a", tags{"team": "web"})
	e.noMoreWrites()

	e.edit(name, dropLabel("team"))
	for _, id := range ours {
		e.waitTags(id, tags{}, "team")
	}
	for _, call := range e.aws.OurCalls("CreateTags", "DeleteTags") {
		if slices.ContainsFunc(call.IDs, func(id string) bool { return !slices.Contains(ours, id) }) {
			t.Errorf("%s named %v", call.Action, call.IDs)
		}
	}
}

func TestLikeNodesShareCallsDespiteOneBadInstance(t *testing.T) {
	e := newEnv(t)
	instances, nodes := e.fleet(1000, fakeaws.Instance{})
	bad := instances[300].ID
	e.aws.Set(fakeaws.Knobs{Buckets: true, Fail: func(call fakeaws.Call) string {
		if call.Action == "CreateTags" && slices.Contains(call.IDs, bad) && call.Tags["team"] != "" {
			return fakeaws.Unauthorized
		}
		return ""
	}})
	e.joinAll(nodes)
	m := e.tagger("--instance-tagger-labels=kubernetes.io/arch=Arch", tuned[0], tuned[1])
	for _, instance := range instances {
		e.waitTags(instance.ID, tags{"Arch": "amd64"})
	}
	before := len(e.aws.OurCalls("CreateTags"))
	if before > 20 {
		t.Errorf("made %d CreateTags calls, want at most 20", before)
	}

	m.Kill()
	e.tagger("--instance-tagger-labels=kubernetes.io/arch=Arch,kubernetes.io/os=team", tuned[0], tuned[1])
	for _, instance := range slices.Delete(instances, 300, 301) {
		e.waitTags(instance.ID, tags{"team": "linux"})
	}
	e.waitEvent(nodes[300].Name, "TaggingFailed", "ec2:CreateTags", "IAM")
	if calls := len(e.aws.OurCalls("CreateTags")) - before; calls > 40 {
		t.Errorf("one bad instance caused %d CreateTags calls", calls)
	}
	e.hasEvents("", "TaggingFailed")
}

func TestTaggerRetriesNewInstancesAndThrottledCalls(t *testing.T) {
	for code, failures := range map[string]int32{"InvalidInstanceID.NotFound": 2, fakeaws.Throttled: 5} {
		t.Run(code, func(t *testing.T) {
			e := newEnv(t)
			var attempts atomic.Int32
			e.aws.Set(fakeaws.Knobs{Fail: func(call fakeaws.Call) string {
				if call.Action == "CreateTags" && attempts.Add(1) <= failures {
					return code
				}
				return ""
			}})
			e.tagger("--instance-tagger-labels=team", "--node-labeler-resync-period=0")
			instance := e.aws.Launch(fakeaws.Instance{VisibleAt: time.Now().Add(time.Second)})
			name := e.joinWithLabels(instance, tags{"team": "web"})
			e.waitTags(instance.ID, tags{"team": "web"})
			if got := attempts.Load(); got != failures+1 {
				t.Errorf("made %d attempts, want %d", got, failures+1)
			}
			e.hasEvents(name)
		})
	}
}

func TestTaggerGrantsNothing(t *testing.T) {
	e := newEnv(t)
	e.tagger(fastResync, "--instance-tagger-labels=team")
	victim := e.launch(tags{"team": "victim", "Backup": "daily"})
	liar := harness.NodeFor(e.launch(nil))
	liar.Spec.ProviderID, liar.Labels["team"] = victim.ProviderID(), "liar"
	e.waitEvent(e.register(liar).Name, "NodeIdentityMismatch")
	e.waitEvent(e.joinWithLabels(e.aws.Launch(fakeaws.Instance{Foreign: true, Tags: tags{"a": "b"}}), tags{"team": "x"}), "NodeIdentityMismatch")

	t.Log("a forged record reaches neither other keys nor other resources")
	own := e.launch(tags{"Backup": "daily"})
	forger := harness.NodeFor(own)
	forger.Annotations = tags{ns + "tagger-record": fmt.Sprintf(`{"version":1,"tags":{%q:{"Backup":"daily"},%q:{"team":"victim"}}}`, own.ID, victim.ID)}
	e.register(forger)
	e.resyncs(3)
	if calls := e.aws.OurCalls("CreateTags", "DeleteTags"); len(calls) > 0 {
		t.Errorf("wrote tags: %v", calls)
	}
}

func TestOneBadTagCostsThatTagAlone(t *testing.T) {
	e := newEnv(t)
	e.aws.Set(fakeaws.Knobs{Fail: func(call fakeaws.Call) string {
		if _, named := call.Tags["denied"]; named {
			return fakeaws.Unauthorized
		}
		return ""
	}})
	e.tagger("--node-labeler-resync-period=2s", "--instance-tagger-labels=example.com/team,env,denied", policyFlag(t, "instanceTags: {Note: '${annotation:note}'}"))

	crowded := tags{}
	for i := range 48 {
		crowded[fmt.Sprint("theirs-", i)] = "x"
	}
	full := e.aws.Launch(fakeaws.Instance{Tags: crowded, Group: "uncounted"})
	fullName := e.joinWithLabels(full, tags{"env": "prod", "example.com/team": "web"})
	metadata := e.aws.Launch(fakeaws.Instance{MetadataTags: true})
	node := harness.NodeFor(metadata)
	node.Annotations = tags{"note": strings.Repeat("x", 257)}
	maps.Copy(node.Labels, tags{"env": "prod", "example.com/team": "web", "denied": "x"})
	e.register(node)

	e.waitEvent(fullName, "TaggingFailed", "example.com/team", "limit of 50 tags")
	e.waitEvent(node.Name, "TaggingFailed", "example.com/team", "LABEL=TAGKEY", `"Note"`, "256", `"denied"`, "IAM")
	e.waitTags(metadata.ID, tags{"env": "prod"}, "example.com/team", "Note", "denied")
	crowded["env"] = "prod"
	e.waitTags(full.ID, crowded, "example.com/team")
	e.noMoreWrites()
	e.hasEvents("", "TaggingFailed", "TaggingFailed")

	t.Log("a right that is granted later takes effect")
	e.aws.Set(fakeaws.Knobs{})
	e.waitTags(metadata.ID, tags{"denied": "x"})
}

func TestTaggerWorksWithTheLabelerAndInADryRun(t *testing.T) {
	e := newEnv(t)
	flags := []string{"--controllers=instance-tagger", "--feature-gates=InstanceTagger=true", "--instance-tagger-labels=" + ns + "team=Team", fastResync}
	m := e.inProcess(flags...)
	instance := e.aws.Launch(webInstance)
	name := e.join(instance, harness.Uninitialized)
	e.waitTags(instance.ID, tags{"Team": "web"})

	m.Kill()
	e.aws.Untag(instance.ID, "Team")
	e.edit(name, func(node *v1.Node) { node.Annotations = nil })
	e.eventually(name)
	versions := len(e.history.Of(name))
	e.inProcess(append(flags, "--node-labeler-dry-run")...)
	e.waitEvent(name, "DryRun", `add tag "Team=web" on `+instance.ID)
	e.noMoreWrites()
	e.waitTags(instance.ID, tags{}, "Team")
	e.hasVersions(name, versions)
}
