package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"regexp"
	"strconv"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/ptr"

	"github.com/aws-node-labeler/aws-node-labeler/tests/fakeaws"
	"github.com/aws-node-labeler/aws-node-labeler/tests/harness"
)

const (
	teamLabel  = "tags.ec2.aws.amazon.com/team"
	roleLabel  = "node-role.kubernetes.io/worker"
	templateID = "lt-0123456789abcdef0"
	groups     = 10
	// kubelets is how many Nodes register at once.
	kubelets = 50
	timeout  = 10 * time.Minute
)

// setup is a controller manager and the Nodes that join under it.
type setup struct {
	binary string
	flags  []string
	// Nodes register with hold, unless caught is set, which means that the chart's hold catches them.
	hold   v1.Taint
	caught bool
	// labelled is set if a Node that opens without its labels is an error.
	labelled bool
	// lateEvery hides every so many instances for the first 10 s.
	lateEvery int
	// templates gives each group a launch template, and has it list its instances.
	templates bool
}

// taints returns those that a Node registers with.
func (s setup) taints() []v1.Taint {
	if s.caught {
		return nil
	}
	return []v1.Taint{s.hold}
}

// rig is the cluster and the AWS account of one run.
type rig struct {
	cluster *harness.Cluster
	aws     *fakeaws.Server
	history *harness.History
	manager *harness.Manager
	plugin  string
	// fullSize has launch start instances with 50 tags and 120 addresses.
	fullSize bool
	// profiles is the start of the paths of the manager's profiles, if any are wanted.
	profiles string
}

func measure(ctx context.Context, p programs, a arm, apiServerFlags []string, profiles string) (sample, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	cluster, err := harness.StartCluster(ctx, p.kubernetes, apiServerFlags...)
	if err != nil {
		return nil, err
	}
	defer cluster.Stop()
	r := &rig{cluster: cluster, aws: fakeaws.Start(), plugin: p.plugin, profiles: profiles}
	defer r.aws.Close()
	for i := range groups {
		r.aws.Tag(fmt.Sprint("group-", i), fakeaws.Tags{
			"k8s.io/cluster-autoscaler/enabled":                          "true",
			"k8s.io/cluster-autoscaler/node-template/label/" + roleLabel: "",
			"k8s.io/cluster-autoscaler/node-template/taint/dedicated":    "batch:NoSchedule",
		})
	}
	r.aws.Set(fakeaws.Knobs{Latency: 50 * time.Millisecond, LatencyPerMiB: 100 * time.Millisecond, WriteLag: time.Second, Buckets: true})
	if r.history, err = cluster.WatchNodes(ctx); err != nil {
		return nil, err
	}

	s, err := a.run(ctx, r)
	if r.manager != nil {
		r.saveProfile(ctx, "heap", "heap", "gc=1")
		r.manager.Kill()
	}
	cancel()
	return s, err
}

// start runs the manager with the credentials of IRSA.
func (r *rig) start(ctx context.Context, s setup) error {
	if s.templates {
		r.aws.SetVersions(templateID, fakeaws.Versions{Latest: 1, Default: 1})
		for i := range groups {
			r.aws.SetGroupLaunch(fmt.Sprint("group-", i), fakeaws.GroupLaunch{Template: fakeaws.Template{ID: templateID, Version: "$Latest"}})
		}
	}
	token, err := r.cluster.WriteToken("dummy")
	if err := errors.Join(err, dropFromPageCache(s.binary)); err != nil {
		return err
	}
	if r.manager, err = r.cluster.StartManager(ctx, s.binary, fakeaws.WebIdentityEnv(r.aws.URL(), token), s.flags...); err != nil {
		return err
	}
	if err := r.manager.WaitUntilLeading(ctx); err != nil || !s.caught {
		return err
	}
	return r.cluster.WaitForHold(ctx)
}

func (r *rig) saveProfile(ctx context.Context, name, kind, query string) {
	if r.profiles == "" {
		return
	}
	profile, err := r.manager.Get(ctx, "/debug/pprof/"+kind+"?"+query)
	if err == nil {
		err = os.WriteFile(r.profiles+"."+name, []byte(profile), 0o600)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "no profile:", err)
	}
}

// warmUp starts the manager and takes one Node through, so that connections and
// the stock cloud's caches are there. It then lets the group's tags go stale.
func (r *rig) warmUp(ctx context.Context, s setup) error {
	if err := r.start(ctx, s); err != nil {
		return err
	}
	_, nodes := r.launch(1, s.taints()...)
	_, err := r.join(ctx, s, nodes, nodes)
	time.Sleep(5 * time.Second)
	return err
}

// launch starts instances with the tags of an EKS managed node group.
func (r *rig) launch(n int, taints ...v1.Taint) (instances []fakeaws.Instance, nodes []*v1.Node) {
	for i := range n {
		group := fmt.Sprint("group-", i%groups)
		instance := r.aws.Launch(fakeaws.Instance{Group: group, Template: fakeaws.Template{ID: templateID, Version: "1"}, FullSize: r.fullSize, Tags: fakeaws.Tags{
			teamLabel: "batch", "tags.ec2.aws.amazon.com/env": "prod", "Name": "demo-" + group + "-Node",
			"eks:cluster-name": "demo", "eks:nodegroup-name": group, "aws:eks:cluster-name": "demo",
			"k8s.io/cluster-autoscaler/enabled": "true", "k8s.io/cluster-autoscaler/demo": "owned",
			"aws:ec2launchtemplate:id": templateID, "aws:ec2launchtemplate:version": "1",
		}})
		instances, nodes = append(instances, instance), append(nodes, harness.NodeFor(instance, taints...))
	}
	return instances, nodes
}

// join registers the Nodes, and returns the time until the last of the timed
// ones was open.
func (r *rig) join(ctx context.Context, s setup, nodes, timed []*v1.Node) (float64, error) {
	started := time.Now()
	if err := r.cluster.RegisterAll(ctx, nodes, kubelets); err != nil {
		return 0, err
	}
	if err := r.history.WaitFor(ctx, timeout, nodes, harness.IsOpen); err != nil {
		return 0, err
	}
	var last time.Duration
	for _, node := range timed {
		for _, version := range r.history.Of(node.Name) {
			if harness.Held(version.Node) {
				continue
			}
			if s.labelled && isLabelled(version.Node) != nil {
				return 0, fmt.Errorf("%s opened unlabelled", node.Name)
			}
			last = max(last, version.Seen.Sub(started))
			break
		}
	}
	return last.Seconds(), nil
}

func isLabelled(node *v1.Node) error {
	if _, hasRole := node.Labels[roleLabel]; !hasRole || node.Labels[teamLabel] == "" || len(node.Spec.Taints) != 1 {
		return errors.New("not labelled")
	}
	return nil
}

// writesTo counts the versions of the Nodes after their first.
func (r *rig) writesTo(nodes []*v1.Node) float64 {
	n := 0
	for _, node := range nodes {
		n += len(r.history.Of(node.Name)) - 1
	}
	return float64(n)
}

// waitForQuiet returns once a second has passed with no write to the Nodes and no new Event.
func (r *rig) waitForQuiet(ctx context.Context, nodes []*v1.Node) error {
	last := -1.0
	return wait.PollUntilContextTimeout(ctx, time.Second, timeout, true, func(ctx context.Context) (bool, error) {
		events, err := r.cluster.Client.CoreV1().Events(metav1.NamespaceDefault).List(ctx, metav1.ListOptions{Limit: 1})
		if err != nil {
			return false, err
		}
		before := last
		last = r.writesTo(nodes) + float64(ptr.Deref(events.RemainingItemCount, 0))
		return last == before, nil
	})
}

var residentPattern = regexp.MustCompile(`(?s)VmHWM:\s+(\d+) kB.*RssFile:\s+(\d+) kB`)

// memory adds the manager's to a sample.
func (r *rig) memory(s sample) error { return addMemoryOf(r.manager.PID(), s) }

// addMemoryOf adds the most resident memory that a process has had, and that without the pages of
// its binary, which the kernel can drop and read again.
func addMemoryOf(pid int, s sample) error {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return err
	}
	match := residentPattern.FindSubmatch(status)
	if match == nil {
		return errors.New("/proc has no VmHWM or no RssFile")
	}
	peak, peakErr := strconv.ParseFloat(string(match[1]), 64)
	mapped, mappedErr := strconv.ParseFloat(string(match[2]), 64)
	s[peakMiB], s[ownMiB] = peak/1024, (peak-mapped)/1024
	return errors.Join(peakErr, mappedErr)
}

func (r *rig) cpuSeconds(ctx context.Context) (float64, error) {
	return r.manager.Metric(ctx, "process_cpu_seconds_total")
}

// statusSeconds times the plugin's status command, which fails unless the fleet is healthy.
// It returns NaN if the run has no plugin.
func (r *rig) statusSeconds(ctx context.Context) (float64, error) {
	if r.plugin == "" {
		return math.NaN(), nil
	}
	measured, _, err := r.runPlugin(ctx, 0, "status")
	return measured[seconds], err
}
