package plugin

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/awsapi"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/iam"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/plugin/internal/chart"
)

const flagGuard, flagExcept, flagStack = "guard", "except", "cloudformation"

const flagAnyAttached = "attached-without-cluster-tag"

func newIAMPolicyCommand(o *options) *cobra.Command {
	var anyAttached, guard, stack bool
	var except []string
	cmd := &cobra.Command{
		Use:   "iam-policy",
		Short: "Print the least IAM policy for this configuration",
		Long: `Print the least IAM policy for this configuration.

It covers the labeler and the tagger. In-process, the stock controllers need
their own policy as well. The region decides the partition in the ARNs. The tagger may
write only the configured keys, on resources that have the cluster's tag themselves.

With --cloudformation it prints a template instead. That makes a role with this policy,
and gives it to the labeler's pods through EKS Pod Identity.

With --guard it prints a policy for everyone else instead. That one denies changes
to the tags that give Nodes their labels and taints. Attach it to the Nodes' role,
or use it as a service control policy with --except. The guard goes by --values or the
flags if you give them, and otherwise by the labeler that runs in the cluster.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			load := o.load
			if guard {
				load = o.loadForGuard
			}
			if len(except) > 0 && !guard {
				return fmt.Errorf("--%s needs --%s", flagExcept, flagGuard)
			}
			p, config, err := load(cmd)
			if err != nil {
				return err
			}
			region, err := config.Region(cmd.Context())
			if err != nil && !errors.Is(err, awsapi.ErrNoRegion) {
				return err
			}
			var doc iam.Policy
			switch {
			case guard:
				if doc, err = iam.Guard(p, except); err != nil {
					return fmt.Errorf("--%s: %w", flagExcept, err)
				}
				if iam.GuardStopsTagger(p) {
					note(cmd, "warning: the tagger writes some of these tags, so this policy must not apply to its role")
				}
			case p.HasTags() && p.ClusterID == "":
				return fmt.Errorf("tag writes are scoped to a cluster; set --%s", policy.FlagClusterID)
			default:
				doc = iam.Least(p, awsapi.PartitionOf(region), anyAttached)
				if !anyAttached && (p.Tags(policy.ResourceVolume) || p.Tags(policy.ResourceNetworkInterface)) {
					note(cmd, "warning: volumes and interfaces must carry the cluster's tag too; have the launch template add it, or set --"+flagAnyAttached)
				}
			}
			if stack {
				return o.printStack(cmd, p, doc)
			}
			if size := doc.Size(); size > iam.MaxManagedSize || guard && size > iam.MaxServiceControlSize {
				note(cmd, fmt.Sprintf("warning: the policy has %d characters, and IAM takes %d in a managed policy and %d in a service control policy; "+
					"split its statements over several policies, or use fewer keys", size, iam.MaxManagedSize, iam.MaxServiceControlSize))
			}
			return cmp.Or(o.output, formatJSON).print(cmd.OutOrStdout(), iamDocument{doc})
		},
	}
	cmd.Flags().BoolVar(&anyAttached, flagAnyAttached, false,
		"Scope writes to volumes and interfaces by tag keys alone. Auto Scaling does not pass the cluster's tag on to them.")
	cmd.Flags().BoolVar(&guard, flagGuard, false, "Print a policy that denies changes to the tags that this configuration trusts.")
	cmd.Flags().StringSliceVar(&except, flagExcept, nil, "With --guard, the ARNs of the roles that may still change those tags, such as the one that launches Nodes.")
	cmd.Flags().BoolVar(&stack, flagStack, false, "Print a CloudFormation template for the role and its Pod Identity association.")
	cmd.MarkFlagsMutuallyExclusive(flagGuard, flagStack)
	return cmd
}

func (o *options) printStack(cmd *cobra.Command, p *policy.Policy, least iam.Policy) error {
	if p.ClusterID == "" {
		return fmt.Errorf("the association belongs to a cluster; set --%s to the EKS cluster's name", policy.FlagClusterID)
	}
	namespace, account, err := chart.ServiceAccount(o.policy.Values)
	if err != nil {
		return err
	}
	template, err := iam.Stack{Policy: least, Cluster: p.ClusterID, Namespace: namespace, ServiceAccount: account}.Template()
	if err != nil {
		return err
	}
	return cmp.Or(o.output, formatJSON).print(cmd.OutOrStdout(), stackDocument{template})
}

type stackDocument struct{ json.RawMessage }

// rows is unused: a template is printed as JSON by default.
func (stackDocument) rows() [][]string { return nil }

// loadForGuard never falls back on the default configuration. A guard for that would look
// complete, and leave out every tag that the real rules trust.
func (o *options) loadForGuard(cmd *cobra.Command) (*policy.Policy, awsapi.Config, error) {
	if o.givesConfiguration(cmd) {
		p, config, err := o.read(cmd)
		if err == nil && o.policy.EmptyValues {
			err = errors.New("the values are empty, so the guard would leave out the tags that your rules trust")
		}
		return p, config, err
	}
	s, origin, err := o.connect(cmd)
	if err == nil && !s.fromRunningLabeler {
		err = errors.New("the cluster has no running labeler whose status you may read")
	}
	if err != nil {
		return nil, awsapi.Config{}, fmt.Errorf("--%s must know which tags are trusted, so give --values or the controller's flags: %w", flagGuard, err)
	}
	note(cmd, origin)
	return s.policy, s.aws, nil
}

type iamDocument struct{ iam.Policy }

// rows is unused: a policy is printed as JSON by default.
func (iamDocument) rows() [][]string { return nil }
