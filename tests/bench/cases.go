package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/aws-node-labeler/aws-node-labeler/tests/fakeaws"
	"github.com/aws-node-labeler/aws-node-labeler/tests/harness"
)

var (
	// policy uses the instance's and the group's tags, a role and a taint.
	policy = []string{"--node-labeler-cluster-autoscaler-tags", "--node-labeler-allowed-prefixes=node-role.kubernetes.io/"}
	tuned  = []string{"--kube-api-qps=500", "--kube-api-burst=1000", "--concurrent-node-syncs=50"}
)

func cases(ctx context.Context, p programs) ([]benchCase, error) {
	inProcess, err1 := chartFlags(ctx, p, "in-process")
	standalone, err2 := chartFlags(ctx, p, "standalone")
	if err := errors.Join(err1, err2); err != nil {
		return nil, err
	}
	inProcess = append(inProcess, "--cloud-config=cloud.conf")

	// overhead compares the same binary and flags with the labeler off and on.
	overhead := func(name string, maxCalls float64, flags []string, play func(setup) scenario) benchCase {
		flags = slices.Concat(flags, policy)
		return benchCase{
			name: name,
			arms: []arm{
				{"off", play(setup{binary: p.ours, flags: harness.StockFlags(flags...), hold: harness.Uninitialized})},
				{"on", play(setup{binary: p.ours, flags: harness.InProcessFlags(flags...), hold: harness.Uninitialized, labelled: true})},
			},
			targets: []target{
				{figure: seconds, arm: "on", baseline: "off", bound: 1.05},
				{figure: peakMiB, arm: "on", baseline: "off", bound: 1.15},
				{figure: writes, arm: "on", baseline: "off", bound: 1},
				{figure: ourCalls, arm: "on", bound: maxCalls},
			},
		}
	}
	alone := setup{binary: p.ours, flags: standalone, hold: harness.Startup, labelled: true}
	plain := setup{binary: p.ours, flags: slices.Clone(standalone[:len(standalone)-len(policy)]), hold: harness.Startup}
	late := alone
	late.lateEvery = 50
	unmarked, marked := alone, alone
	unmarked.templates, marked.templates = true, true
	marked.flags = append(slices.Clone(alone.flags), "--node-labeler-config="+filepath.Join(p.root, "tests", "bench", "marks.yaml"))

	holds, err := holdCases(ctx, p)
	if err != nil {
		return nil, err
	}

	return slices.Concat([]benchCase{
		// One Node has nothing to share its calls with: its instance's and its group's.
		overhead("one-node", 2, nil, oneByOne),
		overhead("100-default", 4, nil, burst(100)),
		overhead("1000-tuned", 40, tuned, burst(1000)),
		{
			name:    "one-node-standalone",
			arms:    []arm{{"by hand", oneByHand}, {"standalone", oneByOne(plain)}},
			targets: []target{{figure: seconds, arm: "standalone", baseline: "by hand", bound: 1.1}},
		},
		{
			name:    "join-after-restart",
			arms:    []arm{{"standalone", joinAfterRestart(alone)}},
			targets: []target{{figure: ownCalls, arm: "standalone", bound: 1.5}},
		},
		{
			// This burst lasts minutes, so its calls include those of the resyncs.
			name: "1000-default-calls",
			arms: []arm{
				{"group tags", burst(1000)(setup{binary: p.ours, flags: harness.InProcessFlags(policy...), hold: harness.Uninitialized, labelled: true})},
			},
			targets: []target{{figure: ourCalls, arm: "group tags", bound: 40}, {figure: writes, arm: "group tags", bound: 2}},
		},
		{
			name: "1000-chart",
			arms: []arm{
				{"stock", burst(1000)(setup{binary: p.stock, flags: harness.StockFlags(), hold: harness.Uninitialized})},
				{"chart", burst(1000)(setup{binary: p.ours, flags: inProcess, hold: harness.Uninitialized, labelled: true})},
			},
			targets: []target{
				{figure: seconds, arm: "stock", baseline: "chart", atLeast: true, bound: 12},
				{figure: ourCalls, arm: "chart", bound: 40},
			},
		},
		{
			name: "1000-standalone",
			arms: []arm{{"API server", apiServerAlone}, {"standalone", burst(1000)(alone)}, {"2% late", burst(1000)(late)}},
			targets: []target{
				{figure: seconds, arm: "standalone", baseline: "API server", bound: 1.3},
				{figure: writes, arm: "standalone", bound: 1},
				{figure: ourCalls, arm: "standalone", bound: 40},
				{figure: seconds, arm: "2% late", baseline: "standalone", bound: 1.1},
				{figure: ourCalls, arm: "2% late", bound: 100},
			},
		},
		{
			name: "5000-at-rest",
			arms: []arm{{"500", atRest(500, false, alone)}, {"5000", atRest(5000, false, alone)}, {"SDK alone", sdkAlone(5000, false)}},
			targets: []target{
				{figure: restCPU, arm: "5000", baseline: "SDK alone", bound: 1.2},
				{figure: callsPerSync, arm: "5000", bound: 30},
				{figure: restWrites, arm: "5000", bound: 0},
				{figure: peakMiB, arm: "5000", bound: 150},
				{figure: statusTime, arm: "5000", bound: 2},
				{figure: cpuPerNode, arm: "5000", baseline: "500", bound: 1},
				{figure: restCPU, arm: "5000", baseline: "500", bound: 1},
				{figure: kibPerNode, arm: "5000", baseline: "500", bound: 1},
			},
		},
		{
			name: "5000-full-size",
			arms: []arm{{"5000", atRest(5000, true, alone)}, {"SDK alone", sdkAlone(5000, true)}},
			targets: []target{
				{figure: restCPU, arm: "5000", baseline: "SDK alone", bound: 1.2},
				{figure: callsPerSync, arm: "5000", bound: 30},
				{figure: restWrites, arm: "5000", bound: 0},
				{figure: peakMiB, arm: "5000", bound: 150},
			},
		},
		{
			name:    "one-node-marks",
			arms:    []arm{{"without", oneByOne(unmarked)}, {"with", oneByOne(marked)}},
			targets: []target{{figure: seconds, arm: "with", baseline: "without", bound: 1.05}},
		},
		{
			name:    "1000-marks",
			arms:    []arm{{"without", burst(1000)(unmarked)}, {"with", burst(1000)(marked)}},
			targets: []target{{figure: seconds, arm: "with", baseline: "without", bound: 1.05}},
		},
		{
			name: "5000-marks-at-rest",
			arms: []arm{{"5000", atRest(5000, false, marked)}},
			targets: []target{
				{figure: statusCalls, arm: "5000", bound: 10},
				{figure: restWrites, arm: "5000", bound: 0},
				{figure: peakMiB, arm: "5000", bound: 150},
			},
		},
		{
			name:    "5000-rollback",
			arms:    []arm{{"5000", rollback(5000, alone)}},
			targets: []target{{figure: inResyncs, arm: "5000", bound: 2}, {figure: peakMiB, arm: "5000", bound: 150}},
		},
		{
			name:    "1000-webhook",
			arms:    []arm{{"webhook", webhookBurst(alone)}},
			targets: []target{{figure: atCreation, arm: "webhook", atLeast: true, bound: 99}},
		},
	}, holds, taggerCases(p), []benchCase{planCase(alone)}), nil
}

// chartFlags returns the arguments that the chart renders with the hold off, and the policy.
func chartFlags(ctx context.Context, p programs, mode string) ([]string, error) {
	cmd := harness.Command(ctx, os.TempDir(), []string{"KUBECONFIG=" + os.DevNull},
		filepath.Join(p.helm, "helm"), "template", filepath.Join(p.root, harness.Chart), "--set=mode="+mode,
		"--set=nodeLabeler.clusterID="+fakeaws.ClusterID, "--set=hold.enabled=false")
	manifests, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("rendering the chart: %w", err)
	}
	template, err := harness.PodTemplate(string(manifests))
	if err != nil {
		return nil, err
	}
	return slices.Concat(template.Spec.Containers[0].Args, policy), nil
}
