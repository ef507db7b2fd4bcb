// The demo joins a few tagged instances to a real API server, with the real
// binary and scheduler and an emulated AWS, and shows what becomes of them.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/aws-node-labeler/aws-node-labeler/tests/fakeaws"
	"github.com/aws-node-labeler/aws-node-labeler/tests/harness"
)

const (
	ns      = "tags.ec2.aws.amazon.com/"
	gpuRole = "node-role.kubernetes.io/gpu"
	group   = "workers"
	timeout = time.Minute
)

var machines = []fakeaws.Instance{
	{Type: "g5.xlarge", Tags: fakeaws.Tags{
		ns + "team": "ml", gpuRole: "", "k8s.io/cluster-autoscaler/node-template/taint/dedicated": "ml:NoSchedule",
	}},
	{Type: "m7g.large", Arch: "arm64", Tags: fakeaws.Tags{
		ns + "team": "web", "node-role.kubernetes.io/web": "", "node-role.kubernetes.io/control-plane": "",
	}},
	{Tags: fakeaws.Tags{ns + "team": "Data Platform", ns + "env": "prod"}},
}

type demo struct {
	cluster *harness.Cluster
	aws     *fakeaws.Server
	plugin  string
	// policyFlags are those of the running controller.
	policyFlags []string
}

func main() {
	keep := flag.Bool("keep", false, "stay up until interrupted")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	var err error
	// make runs this program by its path, and someone who explores runs it by its name.
	if flag.NArg() > 0 || os.Args[0] == "demo" {
		err = sendCommand(ctx, flag.Args())
	} else {
		err = run(ctx, *keep)
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, keep bool) error {
	root, rootErr := harness.Root()
	bin, toolErr := harness.Tool(ctx, "kubernetes")
	binary, buildErr := harness.Build(ctx, harness.ManagerCommand)
	plugin, pluginErr := harness.Build(ctx, harness.PluginCommand)
	if err := errors.Join(rootErr, toolErr, buildErr, pluginErr); err != nil {
		return err
	}

	heading("Starting etcd, kube-apiserver, kube-scheduler and an emulated AWS on 127.0.0.1")
	cluster, err := harness.StartCluster(ctx, bin)
	if err != nil {
		return err
	}
	defer cluster.Stop()
	scheduler, err := cluster.StartScheduler()
	if err != nil {
		return err
	}
	defer scheduler.Kill()
	d := demo{cluster: cluster, aws: fakeaws.Start(), plugin: plugin}
	defer d.aws.Close()

	config, err := joinRecipes(root, cluster.Dir, "cost-by-type.yaml", "maintenance.yaml")
	if err != nil {
		return err
	}
	d.policyFlags = []string{
		"--node-labeler-allowed-prefixes=node-role.kubernetes.io/", "--node-labeler-cluster-autoscaler-tags",
		"--node-labeler-resync-period=2s", "--node-labeler-config=" + config,
	}
	// Standalone mode suits an API server of any minor, whichever one the binary is built for.
	flags := slices.Concat([]string{
		"--controllers=node-labeler,instance-tagger", "--feature-gates=NodeLabeler=true,InstanceTagger=true",
		"--node-labeler-cluster-id=" + fakeaws.ClusterID,
	}, d.policyFlags)
	fmt.Println("aws-cloud-controller-manager \\\n  " + strings.ReplaceAll(strings.Join(flags, " \\\n  "), cluster.Dir+"/", ""))
	manager, err := cluster.StartManager(ctx, binary, fakeaws.Env(d.aws.URL()), flags...)
	if err != nil {
		return err
	}
	defer manager.Kill()

	if err := d.show(ctx); err != nil {
		return fmt.Errorf("%w\n%s", err, manager.Tail())
	}
	if keep {
		return d.stayUp(ctx)
	}
	heading("Done. Stopping everything; make demo KEEP=1 leaves it up")
	return nil
}

// joinRecipes writes one policy file into dir, from recipes that set different fields.
func joinRecipes(root, dir string, names ...string) (string, error) {
	fields := map[string]json.RawMessage{}
	for _, name := range names {
		text, err := os.ReadFile(filepath.Join(root, "docs", "recipes", name))
		if err == nil {
			err = yaml.Unmarshal(text, &fields)
		}
		if err != nil {
			return "", err
		}
	}
	text, err := yaml.Marshal(fields)
	if err != nil {
		return "", err
	}
	path := filepath.Join(dir, "policy.yaml")
	return path, os.WriteFile(path, text, 0o600)
}

func (d demo) show(ctx context.Context) error {
	pods := d.cluster.Client.CoreV1().Pods(metav1.NamespaceDefault)
	pod := harness.PodFor("training", map[string]string{gpuRole: ""}, v1.Toleration{Key: "dedicated", Value: "ml"})
	if _, err := pods.Create(ctx, pod, metav1.CreateOptions{}); err != nil {
		return err
	}

	heading("Three instances join, with these tags")
	var instances []fakeaws.Instance
	for _, machine := range machines {
		machine.Group = group
		instance := d.aws.Launch(machine)
		instances = append(instances, instance)
		printMap(instance.PrivateDNSName+" ("+instance.ID+")", machine.Tags)
		if _, err := d.cluster.Register(ctx, harness.NodeFor(instance, harness.Startup)); err != nil {
			return err
		}
	}
	if err := harness.Poll(ctx, timeout, func() error { return d.settled(ctx, instances) }); err != nil {
		return err
	}

	heading("Their Nodes opened with these roles, labels and taints")
	if err := d.kubectl(ctx, "get", "nodes"); err != nil {
		return err
	}
	if err := d.showNodes(ctx); err != nil {
		return err
	}
	heading("The control-plane tag and the invalid value cost one label each")
	if err := d.kubectl(ctx, "get", "events", "--field-selector=source=aws-node-labeler",
		"--output=custom-columns=NODE:.involvedObject.name,REASON:.reason,MESSAGE:.message"); err != nil {
		return err
	}
	heading("A pod was waiting for the label " + gpuRole + ", and the scheduler placed it")
	if err := d.kubectl(ctx, "get", "pods", "--output=custom-columns=POD:.metadata.name,SELECTOR:.spec.nodeSelector,NODE:.spec.nodeName"); err != nil {
		return err
	}
	heading("The tagger wrote these tags for cost reports")
	for _, instance := range instances {
		written := d.aws.TagsOf(instance.ID)
		maps.DeleteFunc(written, func(key, _ string) bool { return strings.ContainsAny(key, "/:") })
		printMap(instance.ID, written)
	}
	heading("kubectl node-labeler status shows the fleet")
	if err := d.showStatus(ctx, "3 labelled"); err != nil {
		return err
	}
	if err := d.showMistake(ctx); err != nil {
		return err
	}
	if err := d.showRetirement(ctx, instances[0]); err != nil {
		return err
	}
	return d.showGate(ctx, instances[1])
}

// showStatus prints the status once it has the text.
func (d demo) showStatus(ctx context.Context, text string) error {
	return harness.Poll(ctx, timeout, func() error {
		out, err := harness.Command(ctx, d.cluster.Dir, []string{"KUBECONFIG=" + d.cluster.Kubeconfig}, d.plugin, "status").CombinedOutput()
		if !strings.Contains(string(out), text) {
			return errors.Join(fmt.Errorf("the status is: %s", out), err)
		}
		fmt.Print(string(out))
		return nil
	})
}

// settled reports what is still to come of all that show displays.
func (d demo) settled(ctx context.Context, instances []fakeaws.Instance) error {
	core := d.cluster.Client.CoreV1()
	pod, podErr := core.Pods(metav1.NamespaceDefault).Get(ctx, "training", metav1.GetOptions{})
	events, eventErr := core.Events(metav1.NamespaceDefault).List(ctx, metav1.ListOptions{FieldSelector: "source=aws-node-labeler"})
	switch {
	case podErr != nil || eventErr != nil:
		return errors.Join(podErr, eventErr)
	case pod.Spec.NodeName == "":
		return errors.New("the pod is not placed")
	case len(events.Items) < 2:
		return errors.New("the Events are missing")
	case slices.ContainsFunc(instances, func(i fakeaws.Instance) bool { return d.aws.TagsOf(i.ID)["Architecture"] == "" }):
		return errors.New("an instance is not tagged")
	}
	return nil
}

func (d demo) showNodes(ctx context.Context) error {
	nodes, err := d.cluster.Client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	fmt.Println()
	for _, node := range nodes.Items {
		maps.DeleteFunc(node.Labels, func(key, _ string) bool { return !strings.HasPrefix(key, ns) && !strings.HasPrefix(key, "node-role.") })
		printMap(node.Name, node.Labels)
		for _, taint := range node.Spec.Taints {
			fmt.Println("    taint", taint.ToString())
		}
	}
	return nil
}

func (d demo) kubectl(ctx context.Context, args ...string) error {
	cmd := harness.Command(ctx, d.cluster.Dir, []string{"KUBECONFIG=" + d.cluster.Kubeconfig}, filepath.Join(d.cluster.Bin, "kubectl"), args...)
	out, err := cmd.CombinedOutput()
	fmt.Print(string(out))
	return err
}

func heading(text string) { fmt.Printf("\n==> %s\n", text) }

func printMap(title string, entries map[string]string) {
	fmt.Println(title)
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		fmt.Printf("    %s=%s\n", key, entries[key])
	}
}
