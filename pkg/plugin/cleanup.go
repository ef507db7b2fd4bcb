package plugin

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/util/retry"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/nodes"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/plan"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/record"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/status"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/tagger/tagplan"
)

const kindRecord keys.Kind = "record"

func newCleanupCommand(o *options) *cobra.Command {
	var confirm, withTags bool
	var selector string
	cmd := &cobra.Command{
		Use:   "cleanup [NODE...]",
		Short: "Remove the labels, annotations, taints and records that the controllers set",
		Long: `Remove the labels, annotations, taints and records that the controllers set, and any
hold. A label or an annotation that the labeler overwrote gets its earlier value back,
unless it is under node-restriction.kubernetes.io.
Without --confirm it only shows what it would remove.

Stop the controllers first, or they put it all back.

Tags in AWS stay unless you add --tags. Decide that now, because the record of which tags
the tagger wrote is removed too. That record is kept only if it has the earlier value of a
tag that the tagger replaced, so that --tags can still put the value back.

For --tags you need ec2:DescribeInstances, DescribeTags, CreateTags and DeleteTags. If a
Node's tags cannot all be removed, it keeps its labels and records so that you can try
again, and the exit code is 1.`,
		ValidArgsFunction: o.completeNodes,
		RunE: func(cmd *cobra.Command, names []string) error {
			s, origin, err := o.connect(cmd)
			if err != nil {
				return err
			}
			found, err := getNodes(cmd.Context(), s.kube, names, selector)
			if err != nil {
				return err
			}

			note(cmd, origin)
			// Ignore the error, so that a user who may not read the status can still clean up.
			statuses, _ := o.findStatuses(cmd, s.kube)
			for _, f := range statuses {
				if f.Liveness != status.Gone {
					note(cmd, fmt.Sprintf("warning: the controller of the status %s seems to be running, and would put it all back; stop it first", f))
				}
			}

			var untagged map[string]*untagging
			if withTags {
				if untagged, err = s.untagAll(found, confirm); err != nil {
					return err
				}
			} else if slices.ContainsFunc(found, func(node v1.Node) bool { return node.Annotations[policy.TagRecordAnnotation] != "" }) {
				note(cmd, "Without --tags, the tagger's tags stay in AWS. The record of which they are is removed, unless it has the earlier value of one.")
			}

			// A failure still shows what was removed before it.
			doc, failure := s.cleanAll(found, untagged, confirm)
			if err := o.output.print(cmd.OutOrStdout(), doc); err != nil {
				return err
			}
			switch {
			case failure != nil:
			case len(doc.Nodes) == 0:
				note(cmd, "Nothing to remove.")
			case !confirm:
				note(cmd, "Nothing was changed. Add --confirm to remove these.")
			}
			return failure
		},
	}
	cmd.Flags().BoolVar(&confirm, "confirm", false, "Make the changes.")
	cmd.Flags().BoolVar(&withTags, "tags", false, "Also remove the tags that the tagger wrote, and put back the values that it replaced. This needs AWS credentials.")
	addSelectorFlag(cmd, &selector)
	return cmd
}

func (s session) cleanAll(found []v1.Node, untagged map[string]*untagging, confirm bool) (planDocument, error) {
	progress := progressOf(s.cmd)
	defer progress.clear()
	doc, blocked := planDocument{Nodes: []nodeReport{}}, 0
	for i := range found {
		node, tags := &found[i], cmp.Or(untagged[found[i].Name], &untagging{})
		if tags.obstacle != "" {
			// Cleaning the Node would lose the record of the tags that are left.
			blocked++
			doc.Nodes = append(doc.Nodes, nodeReport{Node: node.Name, Unknown: tags.obstacle, Entries: append([]entry{}, tags.entries...)})
			continue
		}
		if confirm {
			progress.show("Cleaning Nodes", i, len(found))
			var err error
			if node, err = clean(s.cmd.Context(), s.kube, s.policy, node, tags); apierrors.IsNotFound(err) {
				continue
			} else if err != nil {
				return doc, fmt.Errorf("stopped after %d of %d Nodes: %w", i, len(found), err)
			}
		}
		report := cleanupReport(s.policy, node, tags)
		if report.Entries = append(report.Entries, tags.entries...); len(report.Entries) > 0 || report.Unknown != "" {
			doc.Nodes = append(doc.Nodes, report)
		}
	}
	if blocked > 0 && confirm {
		return doc, fmt.Errorf("%d of %d Nodes were left as they are, because some of their tags remain; remove the cause and run this again, or leave out --tags", blocked, len(found))
	}
	return doc, nil
}

// clean returns the version of the Node that it cleaned.
func clean(ctx context.Context, client kubernetes.Interface, p *policy.Policy, node *v1.Node, tags *untagging) (*v1.Node, error) {
	stale := false
	err := retry.RetryOnConflict(retry.DefaultRetry, func() (err error) {
		if stale {
			if node, err = client.CoreV1().Nodes().Get(ctx, node.Name, metav1.GetOptions{}); err != nil {
				return err
			}
		}
		stale = true
		if next, _, _ := planCleanup(p, node, tags); keys.Differs(node, next) {
			return nodes.Patch(ctx, client, node, next)
		}
		return nil
	})
	return node, err
}

// planCleanup removes the tagger's record too, unless that would lose a replaced tag for good.
func planCleanup(p *policy.Policy, node *v1.Node, tags *untagging) (*v1.Node, []keys.Change, record.State) {
	next, changes, state := plan.Cleanup(p, node)
	if state != record.Newer && !tagplan.HasOnlyCopy(node, tags.undone) {
		next = tagplan.WithoutTagRecord(next)
	}
	return next, changes, state
}

func cleanupReport(p *policy.Policy, node *v1.Node, tags *untagging) nodeReport {
	next, changes, state := planCleanup(p, node, tags)
	report := nodeReport{Node: node.Name, Record: state, Entries: entriesOf(nil, changes)}
	if state == record.Newer {
		report.Unknown = newerRecord
	}
	for _, key := range []string{record.Annotation, policy.TagRecordAnnotation} {
		if node.Annotations[key] != next.Annotations[key] {
			report.Entries = append(report.Entries, entry{Kind: kindRecord, Target: key, Result: string(keys.Remove)})
		}
	}
	if tagplan.HasOnlyCopy(node, tags.undone) {
		report.Entries = append(report.Entries, entry{
			Kind: kindRecord, Target: policy.TagRecordAnnotation, Result: resultKept,
			Detail: "it has the only copy of a tag's earlier value; put that back with --tags, or read it from the annotation",
		})
	}
	return report
}
