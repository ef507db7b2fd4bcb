package plugin

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/util/retry"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/nodes"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/plan"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
)

const kindRecord plan.Kind = "record"

func newCleanupCommand(o *options) *cobra.Command {
	var confirm bool
	var selector string
	cmd := &cobra.Command{
		Use:   "cleanup [NODE...]",
		Short: "Remove the labels, taints and records that the controllers set",
		Long: `Remove the labels, taints and records that the controllers set, and the startup
taint. Without --confirm it only shows what it would remove.

Stop the controllers first, or they put it all back. Tags in AWS stay.`,
		ValidArgsFunction: o.completeNodes,
		RunE: func(cmd *cobra.Command, names []string) error {
			p, _, err := o.load()
			if err != nil {
				return err
			}
			client, err := o.client()
			if err != nil {
				return err
			}
			found, err := getNodes(cmd.Context(), client, names, selector)
			if err != nil {
				return err
			}

			// A failure still shows what was removed before it.
			doc, failure := cleanAll(cmd.Context(), client, p, found, confirm)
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
	addSelectorFlag(cmd, &selector)
	return cmd
}

func cleanAll(ctx context.Context, client kubernetes.Interface, p *policy.Policy, found []v1.Node, confirm bool) (planDocument, error) {
	doc := planDocument{Nodes: []nodeReport{}}
	for i := range found {
		node := &found[i]
		if confirm {
			var err error
			if node, err = clean(ctx, client, p, node); apierrors.IsNotFound(err) {
				continue
			} else if err != nil {
				return doc, fmt.Errorf("stopped after %d of %d Nodes: %w", i, len(found), err)
			}
		}
		if report := cleanupReport(p, node); len(report.Entries) > 0 || report.Unknown != "" {
			doc.Nodes = append(doc.Nodes, report)
		}
	}
	return doc, nil
}

// clean returns the version of the Node that it cleaned.
func clean(ctx context.Context, client kubernetes.Interface, p *policy.Policy, node *v1.Node) (*v1.Node, error) {
	stale := false
	err := retry.RetryOnConflict(retry.DefaultRetry, func() (err error) {
		if stale {
			if node, err = client.CoreV1().Nodes().Get(ctx, node.Name, metav1.GetOptions{}); err != nil {
				return err
			}
		}
		stale = true
		if next := plan.Cleanup(p, node).Node; plan.Differs(node, next) {
			return nodes.Patch(ctx, client, node, next)
		}
		return nil
	})
	return node, err
}

func cleanupReport(p *policy.Policy, node *v1.Node) nodeReport {
	result := plan.Cleanup(p, node)
	report := nodeReport{Node: node.Name, Record: result.Record, Entries: entriesOf(nil, result.Changes)}
	if result.Record == plan.RecordNewer {
		report.Unknown = newerRecord
	}
	for _, key := range []string{plan.RecordAnnotation, plan.TagRecordAnnotation} {
		if node.Annotations[key] != result.Node.Annotations[key] {
			report.Entries = append(report.Entries, entry{Kind: kindRecord, Target: key, Result: string(plan.Remove)})
		}
	}
	return report
}
