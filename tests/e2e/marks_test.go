package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/aws-node-labeler/aws-node-labeler/tests/fakeaws"
	"github.com/aws-node-labeler/aws-node-labeler/tests/harness"
)

func TestRecipeMaintenance(t *testing.T) {
	const leaving = "status-taint.cluster-autoscaler.kubernetes.io/leaving=instance-retirement:NoSchedule"
	e := newEnv(t)
	e.schedule()
	flags := []string{recipeFlag("maintenance"), fastResync}
	m := e.standalone(flags...)
	instance := e.launch(tags{ns + "team": "web"})
	name := e.join(instance, harness.Startup)
	e.opensWith(name, taints())

	e.aws.Schedule(instance.ID, "instance-retirement", time.Now().Add(48*time.Hour))
	e.eventually(name, taints(leaving))
	e.createPod(harness.PodFor("new", nil))
	if node := e.placement("new"); node != "" {
		t.Errorf("the pod is on %s", node)
	}
	contains(t, e.plugin("explain", name).ok(t), leaving, `health must be one of ["impaired"], and is "ok"`)

	t.Log("a denied call costs only its own facts, also after a restart")
	m.Terminate()
	e.aws.Set(fakeaws.Knobs{Fail: fakeaws.FailOurs(fakeaws.Unauthorized, "DescribeInstanceStatus")})
	e.standalone(flags...)
	e.aws.Tag(instance.ID, tags{ns + "team": "ml"})
	e.resyncs(2)
	e.eventually(name, label(ns+"team", "ml"), taints(leaving))
	e.waitStatus(1, "FAILING: ec2:DescribeInstanceStatus", "1 labelled")
	out := e.plugin("plan", "--changes", "--exit-code")
	if contains(t, out.stdout+out.stderr, "unknown: reading instance status", "0 to remove"); out.code != 2 {
		t.Errorf("plan exited with %d", out.code)
	}

	e.aws.Set(fakeaws.Knobs{})
	e.aws.CancelEvents(instance.ID)
	e.waitPlaced("new", name)
	e.aws.Edit(instance.ID, func(in *fakeaws.Instance) { in.Impaired = "ebs" })
	e.eventually(name, taints("status-taint.cluster-autoscaler.kubernetes.io/impaired:NoSchedule"))
}

func TestRecipeOutdated(t *testing.T) {
	const outdated = "status-taint.cluster-autoscaler.kubernetes.io/outdated:PreferNoSchedule"
	e := newPrivateEnv(t)
	e.schedule()
	recipe, err := os.ReadFile(filepath.Join(root, "docs", "recipes", "outdated.yaml"))
	e.must(err)
	e.runPod(e.install(string(recipe), "--set=mode=standalone,nodeLabeler.maxDisruption=1,nodeLabeler.resyncPeriod=1s"))
	from := func(version string) fakeaws.Instance {
		return fakeaws.Instance{Group: "web", Template: fakeaws.Template{ID: "lt-1", Version: version}}
	}
	e.aws.SetGroupLaunch("web", fakeaws.GroupLaunch{Template: from("$Latest").Template})
	e.aws.SetVersions("lt-1", fakeaws.Versions{Latest: 1, Default: 1})
	_, old := e.fleet(4, from("1"), harness.Startup)
	e.joinAll(old, taints())
	e.resyncs(2)

	e.aws.SetVersions("lt-1", fakeaws.Versions{Latest: 2, Default: 1})
	e.must(e.history.WaitFor(t.Context(), timeout, old, taints(outdated)))
	fresh := e.join(e.aws.Launch(from("2")), harness.Startup)
	e.opensWith(fresh, taints())
	for i := range 3 {
		e.createPod(harness.PodFor(fmt.Sprint("pod-", i), nil))
		e.waitPlaced(fmt.Sprint("pod-", i), fresh)
	}
	e.waitStatus(0, "5 labelled", "ec2:DescribeLaunchTemplates")
}

func TestRecipeDeadline(t *testing.T) {
	const deadline = "example.com/deadline"
	e := newEnv(t)
	e.schedule()
	e.inProcess(recipeFlag("deadline"), fastResync)
	tonight := time.Now().Add(6 * time.Hour)
	e.aws.SetBlock("cr-1", tonight)
	block := e.joinNew(fakeaws.Instance{Lifecycle: "capacity-block", Reservation: "cr-1"})
	e.eventually(block, open, label(deadline, fmt.Sprint(tonight.Add(-time.Hour).Unix())))

	job := func(name string, takes time.Duration) {
		pod := harness.PodFor(name, nil)
		pod.Spec.Affinity = &v1.Affinity{NodeAffinity: &v1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &v1.NodeSelector{
			NodeSelectorTerms: []v1.NodeSelectorTerm{{MatchExpressions: []v1.NodeSelectorRequirement{
				{Key: deadline, Operator: v1.NodeSelectorOpGt, Values: []string{fmt.Sprint(time.Now().Add(takes).Unix())}},
			}}},
		}}}
		e.createPod(pod)
	}
	job("hour", time.Hour)
	e.waitPlaced("hour", block)
	job("day", 24*time.Hour)
	if node := e.placement("day"); node != "" {
		t.Errorf("the day-long job is on %s", node)
	}
	e.waitPlaced("day", e.joinNew(fakeaws.Instance{}))

	t.Log("the block is extended")
	e.aws.SetBlock("cr-1", tonight.Add(48*time.Hour))
	e.eventually(block, label(deadline, fmt.Sprint(tonight.Add(48*time.Hour-time.Hour).Unix())))
}

func TestClusterTagsGiveLabelsAndCostTags(t *testing.T) {
	e := newEnv(t)
	e.aws.Tag(fakeaws.ClusterResource, tags{"Env": "prod"})
	rules := policyFlag(t, "rules: [{labels: {env: '${cluster-tag:Env}'}}]\ninstanceTags: {Environment: '${cluster-tag:Env}'}")
	offline(t, "iam-policy", rules).oneLineError(t, "needs the EKS cluster's name")

	e.standalone(rules, clusterID, fastResync, "--controllers=instance-tagger", "--feature-gates=InstanceTagger=true")
	instance := e.launch(nil)
	name := e.join(instance, harness.Startup)
	e.opensWith(name, label("env", "prod"))
	e.waitTags(instance.ID, tags{"Environment": "prod"})
	e.aws.Tag(fakeaws.ClusterResource, tags{"Env": "test"})
	e.eventually(name, label("env", "test"))
	e.waitTags(instance.ID, tags{"Environment": "test"})
}
