package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/aws-node-labeler/aws-node-labeler/tests/fakeaws"
	"github.com/aws-node-labeler/aws-node-labeler/tests/harness"
)

var (
	webInstance = fakeaws.Instance{Tags: tags{ns + "team": "web"}}
	webPlan     = label(ns+"team", "web")
)

func TestReusedNameGetsNothingFromTheOldInstance(t *testing.T) {
	e := newEnv(t)
	old := e.launch(tags{ns + "old": "x"})
	e.aws.Set(fakeaws.Knobs{Latency: 500 * time.Millisecond})
	e.standalone(fastResync)
	name := e.join(old, harness.Startup)
	e.until(func() error {
		if len(e.aws.OurCalls()) == 0 {
			return fmt.Errorf("the old instance is not being read")
		}
		return nil
	})

	e.must(e.admin.Delete(t.Context(), name, metav1.DeleteOptions{}))
	e.join(e.aws.Launch(fakeaws.Instance{PrivateDNSName: name, Tags: webInstance.Tags}), harness.Startup)
	e.eventually(name, open)
	e.resyncs(1)
	e.opensWith(name, webPlan, noLabel(ns+"old"))
}

func TestOddProviderIDs(t *testing.T) {
	e := newEnv(t)
	e.standalone("--node-labeler-resync-period=0")
	for i, providerID := range []string{
		"", "aws:///us-east-1a/0123456789abcdef/fargate-ip-10-0-0-1.ec2.internal", "kind://docker/x/y",
		"aws:///us-east-1a/i-NotARealId", "eks-hybrid:///us-east-1/demo/i-0123456789abcdef0",
	} {
		node := harness.NodeFor(fakeaws.Instance{PrivateDNSName: fmt.Sprint("other-", i)}, harness.Startup)
		node.Spec.ProviderID, node.Labels[ns+"unbacked"] = providerID, "x"
		e.opensWith(e.register(node).Name, noLabel(ns+"unbacked"), taints())
	}
	if calls := e.aws.OurCalls(); len(calls) > 0 {
		t.Errorf("called AWS for Nodes that are not instances: %v", calls)
	}

	zoneless := e.aws.Launch(webInstance)
	node := harness.NodeFor(zoneless, harness.Startup)
	node.Spec.ProviderID = "aws:////" + zoneless.ID
	e.opensWith(e.register(node).Name, webPlan)

	late := e.aws.Launch(webInstance)
	node = harness.NodeFor(late, harness.Startup, harness.Uninitialized)
	node.Spec.ProviderID = ""
	e.waitEvent(e.register(node).Name, "LabelsPending", "no providerID")
	e.edit(node.Name, func(node *v1.Node) {
		node.Spec.ProviderID = late.ProviderID()
		dropTaint(harness.Uninitialized.Key)(node)
	})
	e.opensWith(node.Name, webPlan)
	if calls := e.aws.OurCalls(); len(calls) != 2 || len(calls[0].IDs) != 1 || len(calls[1].IDs) != 1 {
		t.Errorf("want one call for each of the two instances, got %v", calls)
	}
}

func TestLateAndMissingInstancesHoldOnlyTheirOwnNodes(t *testing.T) {
	e := newEnv(t)
	instances, nodes := e.fleet(5, webInstance, harness.Startup)
	e.aws.Forget(instances[0].ID)
	e.aws.Edit(instances[4].ID, func(i *fakeaws.Instance) { i.VisibleAt = time.Now().Add(time.Hour) })
	e.joinAll(nodes)
	e.standalone()
	for _, node := range nodes[1:4] {
		e.opensWith(node.Name, webPlan)
	}

	e.waitEvent(nodes[4].Name, "LabelsPending", "EC2 does not show the instance")
	e.aws.Edit(instances[4].ID, func(i *fakeaws.Instance) { i.VisibleAt = time.Time{} })
	e.opensWith(nodes[4].Name, webPlan)
	e.now(nodes[0].Name, pending)
}

func TestInstanceIsFollowedWhileItsGroupIsGone(t *testing.T) {
	e := newEnv(t)
	e.standalone(fastResync, autoscalerTags, "--node-labeler-allowed-prefixes="+pciLabel)
	e.aws.Tag("web", tags{caLabel + "tier": "web"})
	instance := e.aws.Launch(fakeaws.Instance{Group: "web", Tags: tags{pciLabel: "true"}})
	name := e.join(instance, harness.Startup)
	e.opensWith(name, label(pciLabel, "true"))

	e.aws.Forget("web")
	e.aws.Untag(instance.ID, pciLabel)
	e.waitEvent(name, "LabelsPending", `Auto Scaling group "web"`, fakeaws.Region)
	e.eventually(name, noLabel(pciLabel), label("tier", "web"))
}

func TestWrongRegionIsNamedAndCounted(t *testing.T) {
	e := newEnv(t)
	m := e.serve(managerBinary, append(fakeaws.Env(e.aws.URL()), "AWS_REGION=us-west-2"), harness.StandaloneFlags()...)
	// The fake has one region, so the instance must be unknown to it.
	name := e.join(fakeaws.Instance{ID: "i-0000000000000dead", Zone: "us-east-1a", PrivateDNSName: "elsewhere"})
	e.waitEvent(name, "LabelsPending", "us-west-2", "us-east-1")
	e.waitMetric(m, 1, "node_labeler_nodes", `state="unknown"`)
}

func TestOver200NodesWithShortAndEmptyPages(t *testing.T) {
	e := newEnv(t)
	// A missing instance that the error does not name forces the use of filters.
	e.aws.Set(fakeaws.Knobs{PageSize: 70, VagueErrors: true})
	instances, nodes := e.fleet(202, webInstance, harness.Startup)
	e.aws.Forget(instances[0].ID)
	e.joinAll(nodes)
	e.standalone()
	e.must(e.history.WaitFor(t.Context(), timeout, nodes[1:], all(open, webPlan)))
	for _, call := range e.aws.OurCalls() {
		if call.Code != "" && !strings.HasSuffix(call.Code, ".NotFound") {
			t.Errorf("a call failed with %s", call.Code)
		}
	}
}
