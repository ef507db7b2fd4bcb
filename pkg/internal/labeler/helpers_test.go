package labeler

import (
	"context"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/nodes"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/status"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/testbed"
	"github.com/aws-node-labeler/aws-node-labeler/tests/fakeaws"
	"github.com/aws-node-labeler/aws-node-labeler/tests/harness"
)

const (
	team = keys.Namespace + "team"
	pci  = "node-restriction.kubernetes.io/pci"

	groupTags = "--" + policy.FlagGroupTags
	allowPCI  = "--" + policy.FlagAllowedPrefixes + "=" + pci

	describeGroups = "DescribeAutoScalingGroups"
	statusName     = "labeler" + status.Suffix
)

// unlimited returns flags under which every Node may be disrupted at once, followed by others.
func unlimited(args ...string) []string {
	return append([]string{limit + "100%", poolLimit + "100%"}, args...)
}

// countTime is how long a disruption may take to be counted.
const countTime = 3 * time.Second

var web = fakeaws.Instance{Group: "web", Tags: fakeaws.Tags{team: "web", pci: "true"}}

// rig is a running labeler.
type rig struct {
	*testbed.Bed
	c    *Controller
	stop func()
}

func standalone(b *testbed.Bed, args ...string) rig { return start(b, Config{}, args) }
func inProcess(b *testbed.Bed, args ...string) rig  { return start(b, Config{InProcess: true}, args) }

func start(b *testbed.Bed, config Config, args []string) rig {
	p := b.NewProcess(args...)
	config.Policy, config.Nodes, config.Store, config.Events, config.Metrics = p.Policy, p.Nodes, p.Store, p.Events, p.Metrics
	c, err := New(config)
	if err != nil {
		b.Fatal(err)
	}
	writer := status.Writer{
		Client: b.Cluster.Client, Namespace: "kube-system", Name: statusName, Synced: p.Nodes.HasSynced,
		Brake: c.Brake, Labeler: c, StartupTaint: p.Policy.StartupTaint,
		Observe: func(s *status.Status) {
			c.Describe(s)
			s.Warnings = status.WarningsOf(p.Events)
		},
	}
	return rig{Bed: b, c: c, stop: p.Start(func(ctx context.Context) { c.Run(ctx, b.Cluster.Client) }, writer.Run)}
}

// join launches an instance, and registers its Node with the startup taint.
func (r rig) join(template fakeaws.Instance) (name, id string) {
	instance := r.AWS.Launch(template)
	return r.Cluster.Create(harness.NodeFor(instance, harness.Startup)), instance.ID
}

func (r rig) timeToOpen(name string) time.Duration {
	r.Helper()
	return r.TimeUntil(func() bool { return !harness.Held(r.Cluster.Get(name)) })
}

func (r rig) label(name, key string) string { return r.Cluster.Get(name).Labels[key] }

func (r rig) count(s status.NodeState) float64 {
	return r.Gauge(r.c.Metrics.Nodes.WithLabelValues(string(s)))
}

func setLabel(key, value string) func(*v1.Node) {
	return func(node *v1.Node) { node.Labels[key] = value }
}

// joinGroup opens Nodes whose group has the tag Team, and lets a resync pass.
func (r rig) joinGroup(n int) (names, ids []string) {
	r.AWS.Tag("web", fakeaws.Tags{"Team": "web"})
	for range n {
		name, id := r.join(fakeaws.Instance{Group: "web"})
		names, ids = append(names, name), append(ids, id)
	}
	r.Sleep(2 * time.Minute)
	return names, ids
}

func (r rig) restart(args ...string) rig {
	r.stop()
	return standalone(r.Bed, args...)
}

func (r rig) status() status.Found {
	r.Helper()
	found, err := status.Find(r.Context(), r.Cluster.Client, "")
	if err != nil || len(found) != 1 || found[0].Err != nil {
		r.Fatalf("got %v, %v", found, err)
	}
	return found[0]
}

// expect lets three minutes pass. It then asserts how many Nodes have the team, and
// how many wait.
func (r rig) expect(names []string, value string, have, wait int) {
	r.Helper()
	r.Sleep(3 * time.Minute)
	got := 0
	for _, name := range names {
		if r.label(name, team) == value {
			got++
		}
	}
	if s := r.status(); got != have || len(s.Rollout.Waiting) != wait || s.Nodes[status.Paused] != wait {
		r.Fatalf("%d Nodes have the team %q and %d wait, want %d and %d; the status counts %v", got, value, len(s.Rollout.Waiting), have, wait, s.Nodes)
	}
}

func (r rig) approve() {
	r.Helper()
	if err := r.status().Approve(r.Context(), r.Cluster.Client); err != nil {
		r.Fatal(err)
	}
}

// have lets three minutes pass. It then asserts how many Nodes have a label, an annotation or a
// taint, written as for kubectl, and how many wait.
func (r rig) have(names []string, entry string, want, wait int) {
	r.Helper()
	r.Sleep(3 * time.Minute)
	key, value, _ := strings.Cut(entry, "=")
	got := 0
	for _, name := range names {
		node := r.Cluster.Get(name)
		label, labelled := node.Labels[key]
		if labelled && label == value || value != "" && node.Annotations[key] == value ||
			slices.ContainsFunc(node.Spec.Taints, func(t v1.Taint) bool { return t.ToString() == entry }) {
			got++
		}
	}
	if s := r.status().Rollout; got != want || len(s.Waiting) != wait {
		r.Fatalf("%d Nodes have %s and %d wait, want %d and %d; waiting for %v", got, entry, len(s.Waiting), want, wait, s.Summary)
	}
}

func (r rig) editAll(names []string, change func(*v1.Node)) {
	for _, name := range names {
		r.Cluster.Edit(name, change)
	}
}

// warned returns how many Nodes the status lists under a Warning.
func (r rig) warned(reason nodes.Reason) int {
	for _, warning := range r.status().Warnings {
		if warning.Reason == reason {
			return warning.Nodes
		}
	}
	return 0
}

// fleetOf20 starts a labeler with a limit of 10%, and gives it 20 running Nodes.
func fleetOf20(b *testbed.Bed, args ...string) (r rig, names []string) {
	r = standalone(b, with(args...)...)
	names, _ = r.joinGroup(20)
	return r, names
}

// with returns the arguments of fleetOf20, followed by others.
func with(args ...string) []string {
	return append([]string{groupTags, importTeam, allowPCI, limit + "10%"}, args...)
}

func addTaint(taint v1.Taint) func(*v1.Node) {
	return func(node *v1.Node) { node.Spec.Taints = append(node.Spec.Taints, taint) }
}

func dropTaints(node *v1.Node) { node.Spec.Taints = nil }

// joinMany opens Nodes a second apart, and lets a resync pass.
func (r rig) joinMany(n int, template fakeaws.Instance) (names, ids []string) {
	for range n {
		name, id := r.join(template)
		names, ids = append(names, name), append(ids, id)
		r.Sleep(time.Second)
	}
	r.Sleep(2 * time.Minute)
	return names, ids
}
