package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/aws-node-labeler/aws-node-labeler/tests/fakeaws"
	"github.com/aws-node-labeler/aws-node-labeler/tests/harness"
)

const (
	release = "aws-node-labeler"
	// webhookName is that of the webhook's Service and of its Secret.
	webhookName = release + "-webhook"
	// registered is the baseline, which differs from the other arms only in hold.enabled.
	registered = "registered"
)

// holdCases compare Nodes that the chart's default hold catches with Nodes that register with
// the taint while the hold is off.
func holdCases(ctx context.Context, p programs) ([]benchCase, error) {
	forPolicy, err1 := harness.FlagsForHolder(ctx, p.kubernetes, "policy")
	forWebhook, err2 := harness.FlagsForHolder(ctx, p.kubernetes, "webhook")
	if errors.Is(err1, harness.ErrNoMutatingPolicy) {
		fmt.Fprintln(os.Stderr, "The hold is not measured:", err1)
		return nil, nil
	}
	if err := errors.Join(err1, err2); err != nil {
		return nil, err
	}
	apiServerFlags := map[string][]string{"policy": forPolicy, "webhook": forWebhook}

	compare := func(name string, play func(setup) scenario) benchCase {
		return benchCase{
			name:           name,
			apiServerFlags: apiServerFlags,
			isNew:          true,
			arms:           []arm{heldBy(registered, p, play), heldBy("policy", p, play), heldBy("webhook", p, play)},
			targets: []target{
				{figure: seconds, arm: "policy", baseline: registered, bound: 1.1},
				{figure: seconds, arm: "webhook", baseline: registered, bound: 1.1},
				{figure: writes, arm: "policy", bound: 1},
				{figure: writes, arm: "webhook", bound: 1},
			},
		}
	}
	rest := func(s setup) scenario { return atRest(500, false, s) }
	return []benchCase{
		compare("one-node-hold", oneByOne),
		compare("1000-hold", burst(1000)),
		{
			name:           "500-hold-at-rest",
			apiServerFlags: apiServerFlags,
			isNew:          true,
			arms:           []arm{heldBy("policy", p, rest), heldBy("webhook", p, rest)},
			targets:        []target{{figure: restWrites, arm: "policy", bound: 0}, {figure: restWrites, arm: "webhook", bound: 0}},
		},
	}, nil
}

// heldBy plays a scenario under the installed chart. Only in the baseline do Nodes register with a taint.
func heldBy(holder string, p programs, play func(setup) scenario) arm {
	run := func(ctx context.Context, r *rig) (sample, error) {
		flags, err := r.installChart(ctx, p, holder)
		if err != nil {
			return nil, err
		}
		return play(setup{binary: p.ours, flags: slices.Concat(flags, policy), hold: harness.Startup, caught: holder != registered, labelled: true})(ctx, r)
	}
	return arm{holder, run}
}

// installChart returns the arguments of the chart's pod, with the paths that it has here.
func (r *rig) installChart(ctx context.Context, p programs, holder string) ([]string, error) {
	install := harness.Command(ctx, r.cluster.Dir, []string{"KUBECONFIG=" + r.cluster.Kubeconfig}, filepath.Join(p.helm, "helm"),
		"install", release, filepath.Join(p.root, harness.Chart), "--namespace=kube-system", "--no-hooks",
		fmt.Sprintf("--set=mode=standalone,nodeLabeler.clusterID=%s,webhook.port=%d", fakeaws.ClusterID, harness.FreePort()),
		fmt.Sprint("--set=hold.enabled=", holder != registered))
	if out, err := install.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("installing the chart: %w: %s", err, out)
	}
	deployment, err := r.cluster.Client.AppsV1().Deployments(metav1.NamespaceSystem).Get(ctx, release, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	args := deployment.Spec.Template.Spec.Containers[0].Args
	if holder != registered && !slices.Contains(args, "--node-labeler-hold="+holder) {
		return nil, fmt.Errorf("the chart does not hold by the %s: %v", holder, args)
	}
	if holder != "webhook" {
		return args, nil
	}

	secret, err := r.cluster.Client.CoreV1().Secrets(metav1.NamespaceSystem).Get(ctx, webhookName, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	certificate, key := filepath.Join(r.cluster.Dir, "webhook.crt"), filepath.Join(r.cluster.Dir, "webhook.key")
	return append(args, "--webhook-tls-cert-file="+certificate, "--webhook-tls-private-key-file="+key), errors.Join(
		os.WriteFile(certificate, secret.Data["tls.crt"], 0o600),
		os.WriteFile(key, secret.Data["tls.key"], 0o600),
		r.cluster.RouteToLoopback(ctx, webhookName))
}
