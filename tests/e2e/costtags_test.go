package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/aws-node-labeler/aws-node-labeler/tests/fakeaws"
	"github.com/aws-node-labeler/aws-node-labeler/tests/harness"
)

const inheritTeam = "--instance-tagger-inherit-tags=Team"

// costByNodegroup returns the recipe's values, with what else an installation needs.
func costByNodegroup(t *testing.T) string {
	recipe, err := os.ReadFile(filepath.Join("..", "..", "docs", "recipes", "cost-by-nodegroup.yaml"))
	if err != nil {
		t.Fatal(err)
	}
	return string(recipe) + "mode: standalone\nnodeLabeler: {clusterID: demo, resyncPeriod: 1s}\n"
}

// runJob has the Job controller make a pod, and waits until the scheduler has placed it.
func (e *env) runJob(name string) {
	e.Helper()
	e.kubectl("", "create", "job", name, "--image=never-pulled")
	e.until(func() error {
		if e.kubectl("", "get", "pods", "--selector=job-name="+name, "--output=jsonpath={.items[*].spec.nodeName}") == "" {
			return fmt.Errorf("the Job %s has no pod on a Node", name)
		}
		return nil
	})
}

// finishJob does what the kubelet would once the Job's pod has ended.
func (e *env) finishJob(name string) {
	e.Helper()
	pod := strings.TrimSpace(e.kubectl("", "get", "pods", "--selector=job-name="+name, "--output=name"))
	e.kubectl("", "patch", pod, "--subresource=status", "--type=merge", `--patch={"status":{"phase":"Succeeded"}}`)
}

func TestRecipeCostByJob(t *testing.T) {
	e := newFullEnv(t)
	e.schedule()
	e.runPod(e.install("{mode: standalone, nodeLabeler: {clusterID: demo, resyncPeriod: 1s}, instanceTagger: {enabled: true}}",
		"--set-file=nodeLabeler.policy="+strings.TrimPrefix(recipeFlag("cost-by-job"), "--node-labeler-config=")))
	instance := e.launch(nil)
	name := e.join(instance, harness.Startup)
	e.runJob("genome-42")
	e.waitTags(instance.ID, tags{"BatchJob": "genome-42"})
	contains(t, e.plugin("explain", name).ok(t), "pod-label:batch.kubernetes.io/job-name", "tag BatchJob=genome-42 on "+instance.ID)
	e.runJob("render-7")
	e.waitTags(instance.ID, tags{"BatchJob": "multiple"})
	e.finishJob("genome-42")
	e.waitTags(instance.ID, tags{"BatchJob": "render-7"})
	e.finishJob("render-7")
	e.noMoreWrites()
	e.waitTags(instance.ID, tags{"BatchJob": "render-7"})
	e.hasEvents(name)
}

func TestMissingRightToWatchPodsCostsOnlyThoseTags(t *testing.T) {
	e := newPrivateEnv(t)
	pod := e.install("{mode: standalone, nodeLabeler: {clusterID: demo}, instanceTagger: {enabled: true, labels: [team]}}")
	args, err := e.mountVolumes(pod.Spec)
	e.must(err)
	m := e.start(managerBinary, append(slices.Concat(inPod(e.kubeconfigOf(pod.Spec.ServiceAccountName)), args), recipeFlag("cost-by-job"))...)
	instance := e.launch(nil)
	name := e.joinWithLabels(instance, tags{"team": "web"})
	e.waitTags(instance.ID, tags{"team": "web"})
	e.waitEvent(name, "TaggingFailed", "list and watch pods")
	if lines := strings.Count(m.Log(), "is forbidden"); lines != 1 {
		t.Errorf("the log names the missing right %d times", lines)
	}
}

func TestRecipeCostByNodegroup(t *testing.T) {
	e, values := newPrivateEnv(t), costByNodegroup(t)
	pool := fakeaws.NodegroupID("ml")
	e.aws.Tag(pool, tags{"Team": "ml", "billing:code": "7", "Secret": "x"})
	instance := e.aws.Launch(fakeaws.Instance{Group: "eks-ml", Nodegroup: "ml", Tags: tags{"Team": "template"}})
	name, volume := e.join(instance, harness.Startup), instance.Volumes[0].ID
	contains(t, e.plugin("plan", "--values", writeFile(t, values)).ok(t), "nodegroup-tag:Team", "tag Team=ml on "+volume, "change from Team=template")

	m := e.runPod(e.install(values))
	for _, id := range []string{instance.ID, volume} {
		e.waitTags(id, tags{"Team": "ml", "billing:code": "7"}, "Secret")
	}
	e.aws.Tag(pool, tags{"CostCenter": "R&D 7"})
	e.aws.Untag(pool, "billing:code")
	for _, id := range []string{instance.ID, volume} {
		e.waitTags(id, tags{"CostCenter": "R&D 7"}, "billing:code")
	}
	e.noMoreWrites()
	e.hasEvents(name)
	m.Kill()

	t.Log("cleanup without --tags keeps the only copy of the tag that was replaced")
	contains(t, squeeze(e.plugin("cleanup", "--confirm").ok(t)), "record "+ns+"tagger-record kept: it has the only copy")

	t.Log("cleanup changes nothing without --confirm, and keeps the record of what it cannot remove")
	contains(t, e.plugin("cleanup", "--tags").ok(t), "tag Team=template on "+instance.ID, "tag CostCenter=R&D 7 on "+volume)
	e.waitTags(instance.ID, tags{"Team": "ml"})
	e.aws.Set(fakeaws.Knobs{Fail: fakeaws.FailOurs(fakeaws.Unauthorized, "DeleteTags")})
	if out := e.plugin("cleanup", "--tags", "--confirm"); out.code == 0 || !strings.Contains(out.stdout, "ec2:DeleteTags") {
		t.Errorf("got %+v", out)
	}
	e.aws.Set(fakeaws.Knobs{})
	e.plugin("cleanup", "--tags", "--confirm").ok(t)
	e.waitTags(instance.ID, tags{"Team": "template"}, "CostCenter")
	e.waitTags(volume, tags{}, "Team", "CostCenter")
	e.eventually(name, annotation(ns+"tagger-record", ""), noLabel("node-labeler.node-restriction.kubernetes.io/tagger-record"))
}

func TestTaggersSourceNeverHoldsANode(t *testing.T) {
	e := newEnv(t)
	e.aws.Set(fakeaws.Knobs{Fail: fakeaws.FailOurs(fakeaws.Unauthorized, "DescribeNodegroup")})
	flags := []string{clusterID, inheritTeam}
	e.standalone(append(flags, "--controllers=instance-tagger", "--feature-gates=InstanceTagger=true")...)
	name := e.join(e.aws.Launch(fakeaws.Instance{Nodegroup: "ml", Tags: webInstance.Tags}), harness.Startup)
	e.opensWith(name, label(ns+"team", "web"))
	e.waitEvent(name, "TaggingFailed", "eks:DescribeNodegroup")
	e.hasEvents(name, "TaggingFailed")
	contains(t, e.plugin(append([]string{"explain", name}, flags...)...).ok(t), "eks:DescribeNodegroup", "unread", "label "+ns+"team=web")
	if out := e.plugin(append([]string{"plan", "--changes", "--exit-code", name}, flags...)...); out.code != 2 || !strings.Contains(out.stdout, "eks:DescribeNodegroup") {
		t.Errorf("got %+v", out)
	}
}

func TestForgedRecordReachesNoInheritedTag(t *testing.T) {
	e := newEnv(t)
	own := e.launch(tags{"Team": "quarantine", "Backup": "daily"})
	forger := harness.NodeFor(own)
	forger.Annotations = tags{ns + "tagger-record": fmt.Sprintf(
		`{"version":1,"tags":{%q:{"Team":"quarantine","Backup":"daily"}},"replaced":{%[1]q:{"Team":"admins"}}}`, own.ID)}
	e.register(forger)
	if out := e.plugin("cleanup", "--tags", "--confirm", inheritTeam); out.code == 0 || !strings.Contains(out.stdout, "no seal") {
		t.Errorf("got %+v", out)
	}
	e.tagger(fastResync, inheritTeam)
	e.eventually(forger.Name, annotation(ns+"tagger-record", ""))
	e.resyncs(2)
	if calls := e.aws.OurCalls("CreateTags", "DeleteTags"); len(calls) > 0 {
		t.Errorf("wrote tags: %v", calls)
	}
}

func TestDryRunShowsInheritedTags(t *testing.T) {
	e := newEnv(t)
	e.aws.Tag("web", tags{"Team": "web"})
	e.tagger(fastResync, inheritTeam, "--node-labeler-dry-run")
	name := e.join(e.aws.Launch(fakeaws.Instance{Group: "web"}))
	e.waitEvent(name, "DryRun", `add tag "Team=web"`)
	e.resyncs(2)
	if slices.ContainsFunc(e.aws.OurCalls(), func(call fakeaws.Call) bool { return len(call.Tags) > 0 }) {
		t.Error("a dry run wrote tags")
	}
	e.hasVersions(name, 1)
}

func TestInheritingATagThatARuleReadsRelabelsNoNode(t *testing.T) {
	e := newEnv(t)
	e.aws.Tag("web", tags{"Team": "web"})
	own, bare := e.aws.Launch(fakeaws.Instance{Group: "web", Tags: tags{"Team": "finance"}}), e.aws.Launch(fakeaws.Instance{Group: "web"})
	e.standalone(fastResync, inheritTeam, "--controllers=instance-tagger", "--feature-gates=InstanceTagger=true",
		policyFlag(t, "rules: [{labels: {team: '${tag:Team}'}}]"))
	name := e.join(own, harness.Startup)
	e.join(bare, harness.Startup)
	e.waitEvent(name, "TaggingFailed", `someone else has set it to "finance"`)
	e.waitTags(bare.ID, tags{"Team": "web"})
	e.noMoreWrites()
	e.waitTags(own.ID, tags{"Team": "finance"})
	e.opensWith(name, label("team", "finance"))
}
