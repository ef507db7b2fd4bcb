package main

import (
	"cmp"
	"context"
	"path/filepath"
	"slices"
	"strings"

	"github.com/aws-node-labeler/aws-node-labeler/tests/harness"
)

// earlier ends the name of an arm that runs another release.
const earlier = ", earlier"

// besideRelease gives each case a twin of the arm that its first target is about. The twin runs the
// release in dir, with the flags that the chart there renders. No case may then be more than 5%
// slower or larger than its twin.
func besideRelease(ctx context.Context, all []benchCase, p programs, dir string) ([]benchCase, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	p.root, p.ours = dir, filepath.Join(dir, "bin", filepath.Base(harness.ManagerCommand))
	twins, err := cases(ctx, p)
	if err != nil {
		return nil, err
	}
	for i := range all {
		c := &all[i]
		if c.isNew {
			continue
		}
		name := c.targets[0].arm
		if c.targets[0].atLeast {
			name = cmp.Or(c.targets[0].baseline, name)
		}
		twin := twins[i].arms[slices.IndexFunc(c.arms, func(a arm) bool { return a.name == name })]
		twin.name += earlier
		c.arms = append(c.arms, twin)
		for _, f := range []figure{seconds, ownCalls, inResyncs, restCPU, peakMiB} {
			c.targets = append(c.targets, target{figure: f, arm: name, baseline: twin.name, bound: 1.05})
		}
	}
	return all, nil
}

// forArm leaves out the plugin for another release, whose status it may not be able to read.
func (p programs) forArm(a arm) programs {
	if strings.HasSuffix(a.name, earlier) {
		p.plugin = ""
	}
	return p
}
