package plugin

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/nodes"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/record"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/plugin/internal/impact"
)

// maxMisfitLines keeps status on one screen.
const maxMisfitLines = 5

// findMisfits returns the workloads whose pods no longer fit their Nodes because of one of the labeler's keys.
func findMisfits(ctx context.Context, kube kubernetes.Interface, p *policy.Policy) ([]impact.Misfit, error) {
	placements, err := impact.ListPlacements(ctx, kube)
	if err != nil || len(placements) == 0 {
		return nil, err
	}
	all, err := nodes.List(ctx, kube, "")
	if err != nil {
		return nil, fmt.Errorf("could not look at the pods' Nodes: %w", err)
	}
	misfits := placements.Misfits(all.Items)
	if len(misfits) == 0 {
		return nil, nil
	}
	known := labelKeysOnRecord(p, all.Items)
	return slices.DeleteFunc(misfits, func(m impact.Misfit) bool {
		isApproved := slices.ContainsFunc(p.Approved, func(edit policy.Edit) bool { return edit.Key == m.Key })
		return !keys.InNamespace(m.Key) && !p.Grants(m.Key) && !known.Has(m.Key) && !isApproved
	}), nil
}

// labelKeysOnRecord returns the labels that the labeler owns on any Node, or has a note of having
// changed there. That covers a key which the configuration no longer names.
func labelKeysOnRecord(p *policy.Policy, all []v1.Node) sets.Set[string] {
	known := sets.New[string]()
	for i := range all {
		for _, entry := range record.Read(p, &all[i], nil, record.Span{}).Entries {
			if entry.Kind == keys.Label && (entry.Owner == record.Labeler || entry.Note != nil) {
				known.Insert(entry.Key)
			}
		}
	}
	return known
}

// addMisfits looks at the pods. If it may not, only that section is missing.
func (v *overview) addMisfits(ctx context.Context, kube kubernetes.Interface) {
	if !v.Labeler {
		return
	}
	var err error
	if v.Misfits, err = findMisfits(ctx, kube, cmp.Or(policyOf(v.Status), &policy.Policy{})); err != nil {
		v.Unchecked = append(v.Unchecked, err.Error())
	}
	if len(v.Misfits) > 0 {
		v.Attention = append(v.Attention, "Some pods no longer fit their Nodes, and will be killed when their kubelet next restarts. Put the label back, or move the workload.")
	}
}

func (v overview) misfits() (lines []string) {
	for _, m := range v.Misfits[:min(len(v.Misfits), maxMisfitLines)] {
		where := m.Example
		if m.Nodes > 1 {
			where += " and " + countNodes(m.Nodes-1) + " more"
		}
		lines = append(lines, fmt.Sprintf("%s no longer fits %s, because of the label %s", m.Workload, where, m.Key))
	}
	if more := len(v.Misfits) - maxMisfitLines; more > 0 {
		lines = append(lines, fmt.Sprintf("and %d more, which -o json lists", more))
	}
	return append(lines, v.Unchecked...)
}
