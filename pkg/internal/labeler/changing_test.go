package labeler

import (
	"slices"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/plan"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/testbed"
	"github.com/aws-node-labeler/aws-node-labeler/tests/fakeaws"
	"github.com/aws-node-labeler/aws-node-labeler/tests/harness"
)

const (
	describeStatus = "DescribeInstanceStatus"
	retirement     = "instance-retirement"
	leaving        = "leaving=" + retirement + ":NoSchedule"

	leavingRule = `
- {match: {maintenance: {exists: true}}, taints: [{key: leaving, value: "${maintenance}", effect: NoSchedule}]}`
	// The first rule gives what a Node has until the answer comes.
	stateRules = `
- {labels: {state: fine}}
- {match: {health: impaired}, labels: {state: sick}, annotations: {note: sick}}`
	markRules = "rules:" + leavingRule + stateRules + `
- {labels: {deadline: "${deadline|default:never}"}}`
)

// slowStatus has a Node open before its status is known.
var slowStatus = fakeaws.Knobs{LatencyOf: map[string]time.Duration{describeStatus: 300 * time.Millisecond}}

func (r rig) retire(ids []string) {
	for _, id := range ids {
		r.AWS.Schedule(id, retirement, time.Now().Add(48*time.Hour))
	}
}

func (r rig) cancelEvents(ids []string) {
	for _, id := range ids {
		r.AWS.CancelEvents(id)
	}
}

func (r rig) impair(ids []string, check string) {
	for _, id := range ids {
		r.AWS.Edit(id, func(in *fakeaws.Instance) { in.Impaired = check })
	}
}

func (r rig) failStatus(code string) {
	r.AWS.Set(fakeaws.Knobs{Fail: fakeaws.FailOurs(code, describeStatus), LatencyOf: slowStatus.LatencyOf})
}

func TestFailingStatusCallCostsOnlyItsOwnFacts(t *testing.T) {
	for _, code := range []string{fakeaws.Unauthorized, fakeaws.Hang, fakeaws.Throttled} {
		t.Run(code, func(t *testing.T) {
			testbed.Run(t, func(b *testbed.Bed) {
				args := unlimited(groupTags, importTeam, markRules)
				r := standalone(b, args...)
				names, ids := r.joinGroup(3)
				r.retire(ids)
				r.impair(ids, "system")
				r.have(names, leaving, 3, 0)

				r.failStatus(code)
				r = r.restart(args...)
				r.AWS.Tag("web", fakeaws.Tags{"Team": "ml"})
				for _, entry := range []string{team + "=ml", leaving, "state=sick", "note=sick"} {
					r.have(names, entry, 3, 0)
				}
				name, _ := r.join(fakeaws.Instance{Group: "web", Impaired: "ebs"})
				if took := r.timeToOpen(name); took > 0 || r.label(name, "state") != "fine" || r.label(name, "deadline") != "" {
					b.Errorf("opened after %s with %v", took, r.Cluster.Get(name).Labels)
				}

				r.AWS.Set(fakeaws.Knobs{})
				r.cancelEvents(ids)
				r.have(names, leaving, 0, 0)
				r.have([]string{name}, "state=sick", 1, 0)
				r.have(append(names, name), "deadline=never", 4, 0)
			})
		})
	}
}

func TestImpairedZoneCannotTaintTheFleet(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		args := with("rules:" + leavingRule)
		b.AWS.Set(slowStatus)
		r := standalone(b, args...)
		names, ids := r.joinGroup(20)
		r.retire(ids)
		r.have(names, leaving, 2, 18)

		b.Log("a restart gives no new allowance, to young Nodes or while the answers are slow")
		r = r.restart(args...)
		r.have(names, leaving, 2, 18)
		r.failStatus(fakeaws.Hang)
		r = r.restart(args...)
		r.Sleep(20 * time.Minute)
		r.AWS.Set(fakeaws.Knobs{})
		r.have(names, leaving, 2, 18)

		b.Log("the marks go with no approval, also if the events end between two leaders")
		r.approve()
		r.have(names, leaving, 20, 0)
		r.Sleep(2 * time.Hour)
		r.cancelEvents(ids[:10])
		r.have(names, leaving, 10, 0)
		r.stop()
		r.cancelEvents(ids)
		r = r.restart(args...)
		r.have(names, leaving, 0, 0)

		b.Log("their coming back is no undo")
		r.retire(ids)
		r.have(names, leaving, 2, 18)
	})
}

func TestOnlyMarksAndIsolationLabelsCountOfWhatAFactCauses(t *testing.T) {
	const sick = "{match: {health: impaired}, "
	for name, test := range map[string]struct {
		rules, entry string
		// These are how many of 20 Nodes have the entry while all are impaired, and once they are well again.
		impaired, waiting, well int
	}{
		"a label's value":           {"{labels: {state: fine}}, " + sick + "labels: {state: sick}}", "state=sick", 20, 0, 0},
		"an annotation":             {sick + "annotations: {note: sick}}", "note=sick", 20, 0, 0},
		"a PreferNoSchedule taint":  {sick + "taints: [{key: a, effect: PreferNoSchedule}]}", "a:PreferNoSchedule", 20, 0, 0},
		"a removal":                 {"{match: {health: ok}, labels: {state: fine}}", "state=fine", 0, 0, 20},
		"a NoSchedule taint":        {sick + "taints: [{key: a, effect: NoSchedule}]}", "a:NoSchedule", 2, 18, 0},
		"the load balancers' label": {sick + "labels: {" + v1.LabelNodeExcludeBalancers + ": x}}", v1.LabelNodeExcludeBalancers + "=x", 2, 18, 0},
		"an isolation label":        {sick + "labels: {" + pci + ": x}}", pci + "=x", 2, 18, 0},
		"the taint of such a label": {sick + "labels: {" + pci + ": x}, taints: [{key: a, effect: PreferNoSchedule}]}", "a:PreferNoSchedule", 2, 18, 0},
	} {
		t.Run(name, func(t *testing.T) {
			testbed.Run(t, func(b *testbed.Bed) {
				b.AWS.Set(slowStatus)
				r := standalone(b, "rules: ["+test.rules+"]")
				names, ids := r.joinGroup(20)
				r.impair(ids, "system")
				r.have(names, test.entry, test.impaired, test.waiting)
				r = r.restart("rules: [" + test.rules + "]")
				r.have(names, test.entry, test.impaired, test.waiting)
				r.impair(ids, "")
				r.have(names, test.entry, test.well, 0)
			})
		})
	}
}

func TestFirstAnswerIsWeighedLikeAnyOther(t *testing.T) {
	for name, test := range map[string]struct {
		delay   time.Duration
		restart bool
	}{"at once": {}, "after a restart": {5 * time.Minute, true}, "late": {11 * time.Minute, false}} {
		t.Run(name, func(t *testing.T) {
			testbed.Run(t, func(b *testbed.Bed) {
				args := []string{limit + "0", markRules}
				r := standalone(b, args...)
				r.Sleep(time.Second)
				b.AWS.Set(slowStatus)
				if test.delay > 0 {
					r.failStatus(fakeaws.Unauthorized)
				}
				name, _ := r.join(fakeaws.Instance{Impaired: "system", Events: []fakeaws.Event{{Code: retirement, NotBefore: time.Now()}}})
				r.Sleep(test.delay)
				if test.restart {
					r = r.restart(args...)
				}
				b.AWS.Set(slowStatus)
				r.have([]string{name}, leaving, 0, 1)
				r.have([]string{name}, "state=sick", 1, 1)
				if counts := r.status().Rollout.Counts; len(counts) != 1 || len(counts[plan.Mark].Waiting) != 1 {
					b.Errorf("got %v", counts)
				}
			})
		})
	}
}

func TestFirstAnswerOfAWellNodeIsNoMistake(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		b.AWS.Set(slowStatus)
		r, names := fleetOf20(b, "rules: [{labels: {h: '${health}'}}]")
		r.have(names, "h=ok", 20, 0)
		r.restart(with()...).have(names, "h=ok", 18, 18)
	})
}

func TestMistakeInARuleWithSuchAFactIsBoundedAndUndone(t *testing.T) {
	const taint = "taints: [{key: pool, effect: NoSchedule}]"
	const sick, well = "{match: {health: impaired}, labels: {a: sick}}", "{match: {health: ok}, labels: {a: well}}"
	for name, test := range map[string]struct {
		right, wrong, entry string
		// before and during are how many of 20 Nodes have the entry.
		before, during, waiting int
	}{
		"a new condition":     {"{" + taint + "}", "{match: {health: impaired}, " + taint + "}", "pool:NoSchedule", 20, 18, 18},
		"another condition":   {"{match: {health: ok}, " + taint + "}", "{match: {health: impaired}, " + taint + "}", "pool:NoSchedule", 20, 18, 18},
		"an ordinary one too": {"{match: {health: ok}, " + taint + "}", "{match: {health: ok, arch: arm64}, " + taint + "}", "pool:NoSchedule", 20, 18, 18},
		"a lost rule":         {"{match: {health: ok}, " + taint + "}", "", "pool:NoSchedule", 20, 18, 18},
		"a wrong taint":       {"{match: {health: impaired}, " + taint + "}", "{match: {health: ok}, " + taint + "}", "pool:NoSchedule", 0, 2, 18},
		"a wrong label":       {"", "{labels: {wrong: '${health}'}}", "wrong=ok", 0, 20, 0},
		"a wrong fallback":    {"{labels: {a: b}}, " + sick, "{labels: {a: typo}}, " + sick, "a=b", 20, 18, 18},
		"swapped rules":       {"{labels: {a: b}}, " + well, well + ", {labels: {a: b}}", "a=well", 20, 18, 18},
		"a wrong default":     {"{labels: {end: '${deadline|default:a}'}}", "{labels: {end: '${deadline|default:b}'}}", "end=a", 20, 18, 18},
	} {
		t.Run(name, func(t *testing.T) {
			testbed.Run(t, func(b *testbed.Bed) {
				b.AWS.Set(slowStatus)
				r, names := fleetOf20(b, unlimited("rules: ["+test.right+"]")...)
				b.Sleep(11 * time.Minute)
				r = r.restart(with("rules: [" + test.wrong + "]")...)
				r.have(names, test.entry, test.during, test.waiting)
				r = r.restart(with("rules: [" + test.right + "]")...)
				r.have(names, test.entry, test.before, 0)
			})
		})
	}
}

func TestNewNodeIsNotJudgedByAnOldAnswer(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		const outdated = "old:PreferNoSchedule"
		launch := func(version string) fakeaws.Instance {
			return fakeaws.Instance{Group: "web", Template: fakeaws.Template{ID: "lt-1", Version: version}}
		}
		b.AWS.SetGroupLaunch("web", fakeaws.GroupLaunch{Template: launch("$Latest").Template})
		b.AWS.SetVersions("lt-1", fakeaws.Versions{Latest: 1, Default: 1})
		r := standalone(b, groupTags, limit+"0", "--node-labeler-resync-period=1h",
			"rules: [{match: {outdated: true}, taints: [{key: old, effect: PreferNoSchedule}]}]")
		old, _ := r.joinMany(5, launch("1"))
		r.have(old, outdated, 0, 0)

		r.AWS.SetVersions("lt-1", fakeaws.Versions{Latest: 2, Default: 1})
		r.AWS.Set(fakeaws.Knobs{LatencyOf: map[string]time.Duration{"DescribeLaunchTemplates": 5 * time.Second}})
		name, _ := r.join(launch("2"))
		for range 10 {
			r.Sleep(time.Second)
			if node := r.Cluster.Get(name); len(node.Spec.Taints) > 0 {
				b.Fatalf("the new Node has %v", node.Spec.Taints)
			}
		}
		r.have(old, outdated, 5, 0)
	})
}

func TestKubeletCannotKeepAKeyByItsBeingUndecided(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		r := standalone(b, "rules: [{labels: {"+team+": '${health}'}}]")
		r.failStatus(fakeaws.Hang)
		node := harness.NodeFor(r.AWS.Launch(fakeaws.Instance{}), harness.Startup)
		node.Labels[team] = "ok"
		name := r.Cluster.Create(node)
		r.timeToOpen(name)
		r.have([]string{name}, team+"=ok", 0, 0)
	})
}

func TestStatusCallsAreFewAndNothingIsWrittenAtRest(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		r := standalone(b, limit+"10%", markRules)
		names, _ := r.joinGroup(250)
		versions := func() (all []string) {
			for _, name := range names {
				all = append(all, r.Cluster.Get(name).ResourceVersion)
			}
			return all
		}
		before := versions()
		for _, code := range []string{"", fakeaws.Unauthorized} {
			r.failStatus(code)
			r = r.restart(limit+"10%", markRules)
			r.Sleep(30 * time.Second)
			calls := len(r.AWS.OurCalls(describeStatus))
			r.Sleep(3 * time.Minute)
			if got := len(r.AWS.OurCalls(describeStatus)) - calls; got != 9 || !slices.Equal(versions(), before) {
				b.Errorf("%q: three resyncs made %d calls, and wrote: %t", code, got, !slices.Equal(versions(), before))
			}
		}
	})
}

func TestHangingStatusCallKeepsNoOtherPause(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		rules := func(value string) string { return "rules:" + leavingRule + "\n- {labels: {x: " + value + "}}" }
		r, names := fleetOf20(b, rules("a"))
		r = r.restart(with(rules("typo"))...)
		r.have(names, "x=a", 18, 18)
		r.failStatus(fakeaws.Hang)
		r = r.restart(with(rules("a"))...)
		r.have(names, "x=a", 20, 0)
	})
}

func TestUnreadFactInAKeyLeavesTheOtherKeysOfItsDomainAlone(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		args := unlimited(groupTags, importTeam, "rules: [{labels: {'"+keys.Namespace+"${maintenance}': soon}}]")
		r := standalone(b, args...)
		names, ids := r.joinGroup(2)
		r.retire(ids)
		r.Sleep(2 * time.Minute)
		r.failStatus(fakeaws.Unauthorized)
		r = r.restart(args...)
		r.AWS.Tag("web", fakeaws.Tags{"Team": "ml"})
		r.have(names, team+"=ml", 2, 0)
		r.have(names, keys.Namespace+retirement+"=soon", 2, 0)
	})
}

func TestLateAnswerAtTheFirstInstallIsNoMistake(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		var names []string
		for range 20 {
			names = append(names, b.Cluster.Create(harness.NodeFor(b.AWS.Launch(fakeaws.Instance{}))))
		}
		b.Sleep(time.Hour)
		b.AWS.Set(slowStatus)
		r := standalone(b, limit+"2", "rules: [{labels: {a: b, h: '${health}'}}]")
		r.have(names, "h=ok", 20, 0)
		r = r.restart(limit+"2", "rules: [{labels: {a: b}}]")
		r.have(names, "h=ok", 18, 18)
	})
}
