package e2e

import (
	"errors"
	"fmt"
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

func TestThrottlingBacksOffAndServesTheNewNodeFirst(t *testing.T) {
	e := newEnv(t)
	e.standalone(fastResync, tuned[0], tuned[1])
	_, settled := e.fleet(501, webInstance)
	e.joinAll(settled, webPlan)

	// Start at the first call of a resync: one that is half done rightly goes on
	// to its last instance.
	var throttling atomic.Bool
	e.aws.Set(fakeaws.Knobs{Fail: func(call fakeaws.Call) string {
		if len(call.IDs) < 500 && !throttling.Load() {
			return ""
		}
		throttling.Store(true)
		return fakeaws.Throttled
	}})
	e.until(func() error {
		if !throttling.Load() {
			return errors.New("no resync has begun")
		}
		return nil
	})
	before, started := len(e.aws.OurCalls()), time.Now()
	instance := e.aws.Launch(webInstance)
	name := e.join(instance, harness.Startup)
	e.waitEvent(name, "LabelsPending", fakeaws.Throttled)
	time.Sleep(4 * time.Second)
	throttled := e.aws.OurCalls()[before:]
	// At most a resync and a retry each second, with the SDK's three attempts.
	if limit := 6 * int(time.Since(started).Seconds()+1); len(throttled) > limit {
		t.Errorf("made %d calls while throttled, want at most %d", len(throttled), limit)
	}
	for _, call := range throttled {
		if len(call.IDs) < 500 && !slices.Equal(call.IDs, []string{instance.ID}) {
			t.Errorf("went on to, or fanned out into, a call for %v", call.IDs)
		}
	}

	e.aws.Set(fakeaws.Knobs{})
	e.opensWith(name, webPlan)
	served := slices.DeleteFunc(e.aws.OurCalls()[before+len(throttled):], func(call fakeaws.Call) bool { return call.Code != "" })
	if served[0].IDs[0] != instance.ID {
		t.Errorf("the first call after the throttling starts with %s, not the new Node's instance", served[0].IDs[0])
	}
	e.hasEvents("", "LabelsPending")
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
