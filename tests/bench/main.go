// The benchmark runs the real binary on a real API server, with the fake AWS at
// 50 ms a call and EC2's token buckets. Each run gets a new cluster. The arms of
// a case take turns, and each figure is the median of its runs.
//
// It reads memory and CPU time from /proc, so it runs on Linux only.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"github.com/aws-node-labeler/aws-node-labeler/tests/harness"
)

// figure names something that a run measures.
type figure string

const (
	seconds      figure = "seconds"
	burstCPU     figure = "CPU seconds"
	peakMiB      figure = "peak MiB"
	ownMiB       figure = "MiB of its own"
	writes       figure = "writes per Node"
	ourCalls     figure = "our AWS calls"
	callsPerSync figure = "AWS calls per resync"
	statusCalls  figure = "status calls per resync and 1,000 Nodes"
	restWrites   figure = "writes at rest"
	cpuPerNode   figure = "CPU ms per Node, from start until labelled"
	restCPU      figure = "CPU µs per Node and resync"
	kibPerNode   figure = "peak KiB per Node"
	ownCalls     figure = "× the time of its own calls"
	atCreation   figure = "% labelled at creation"
	tagCalls     figure = "CreateTags calls"
	ofBucket     figure = "× the time that EC2's token bucket allows"
	overtaking   figure = "seconds for a new change"
	addedMiB     figure = "MiB added to the peak"
	inResyncs    figure = "resync periods"
	podLists     figure = "pages of pods listed when nothing changes"
	statusTime   figure = "seconds for the plugin's status"
)

type sample map[figure]float64

func (s sample) String() string {
	var parts []string
	for _, f := range slices.Sorted(maps.Keys(s)) {
		parts = append(parts, fmt.Sprintf("%.4g %s", s[f], f))
	}
	return strings.Join(parts, "; ")
}

// arm is one side of a comparison.
type arm struct {
	name string
	run  scenario
}

// target bounds a figure of one arm or, with a baseline, its ratio to that.
type target struct {
	figure        figure
	arm, baseline string
	atLeast       bool
	bound         float64
}

type benchCase struct {
	name    string
	arms    []arm
	targets []target
	// isNew is set if the last release lacks what the case measures.
	isNew bool
	// apiServerFlags has further flags for the API server, by the name of the arm.
	apiServerFlags map[string][]string
}

// programs are the paths of what the runs start.
type programs struct{ root, kubernetes, helm, ours, stock, plugin string }

func main() {
	pattern := flag.String("cases", "", "run only the cases that match this regular expression")
	runs := flag.Int("runs", 3, "runs of each arm")
	profileDir := flag.String("profiles", "", "directory for the manager's heap profile, and its CPU profile during a burst or at rest")
	beside := flag.String("beside", "", "also measure the release that is checked out in this directory, in which make build has been run")
	floor := flag.Bool("floor", false, "be the process that only reads instances; the benchmark starts it by itself")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	var err error
	if *floor {
		err = runFloor(ctx)
	} else {
		err = run(ctx, *pattern, *runs, *profileDir, *beside)
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, pattern string, runs int, profileDir, beside string) error {
	selected, err := regexp.Compile(pattern)
	if err != nil {
		return err
	}
	var p programs
	var errs [6]error
	p.root, errs[0] = harness.Root()
	p.kubernetes, errs[1] = harness.Tool(ctx, "kubernetes")
	p.helm, errs[2] = harness.Tool(ctx, "helm")
	p.ours, errs[3] = harness.Build(ctx, harness.ManagerCommand)
	p.stock, errs[4] = harness.Build(ctx, harness.StockCommand)
	p.plugin, errs[5] = harness.Build(ctx, harness.PluginCommand)
	if err := errors.Join(errs[:]...); err != nil {
		return err
	}
	all, err := cases(ctx, p)
	if err == nil && beside != "" {
		all, err = besideRelease(ctx, all, p, beside)
	}
	if err != nil {
		return err
	}

	fmt.Printf("%d cores, %s, %s; medians of %d runs\n", runtime.NumCPU(), runtime.Version(), filepath.Base(filepath.Dir(p.kubernetes)), runs)
	for _, c := range all {
		if !selected.MatchString(c.name) {
			continue
		}
		samples := map[string][]sample{}
		for range runs {
			for _, a := range c.arms {
				var profiles string
				if profileDir != "" {
					profiles = filepath.Join(profileDir, c.name+"-"+a.name)
				}
				s, err := measure(ctx, p.forArm(a), a, c.apiServerFlags[a.name], profiles)
				if err != nil {
					return fmt.Errorf("%s, %s: %w", c.name, a.name, err)
				}
				fmt.Fprintf(os.Stderr, "  %s, %s: %s\n", c.name, a.name, s)
				samples[a.name] = append(samples[a.name], s)
			}
		}
		c.print(samples)
	}
	return nil
}

func (c benchCase) print(samples map[string][]sample) {
	of := func(armName string, f figure) float64 {
		var values []float64
		for _, s := range samples[armName] {
			values = append(values, s[f])
		}
		return median(values)
	}
	fmt.Printf("\n%s\n", c.name)
	for _, a := range c.arms {
		medians := sample{}
		for f := range samples[a.name][0] {
			medians[f] = of(a.name, f)
		}
		fmt.Printf("  %s: %s\n", a.name, medians)
	}
	for _, t := range c.targets {
		if _, measured := samples[t.arm][0][t.figure]; !measured && strings.HasSuffix(t.baseline, earlier) {
			continue
		}
		value := of(t.arm, t.figure)
		text := fmt.Sprintf("%s: %s %.4g", t.figure, t.arm, value)
		if t.baseline != "" {
			base := of(t.baseline, t.figure)
			value /= base
			text += fmt.Sprintf(" / %s %.4g = %.3f×", t.baseline, base, value)
		}
		relation, met := "at most", value <= t.bound
		if t.atLeast {
			relation, met = "at least", value >= t.bound
		}
		fmt.Printf("  %-6s %s (target: %s %g)\n", map[bool]string{true: "met", false: "MISSED"}[met], text, relation, t.bound)
	}
}

func median(values []float64) float64 {
	slices.Sort(values)
	return (values[len(values)/2] + values[(len(values)-1)/2]) / 2
}
