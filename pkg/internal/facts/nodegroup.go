package facts

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/awsapi"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/machine"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/rules"
)

const describeNodegroup awsapi.Action = "eks:DescribeNodegroup"

// nodegroup supplies the tags of the instance's EKS managed node group. Its keys are
// CLUSTER/NAME.
var nodegroup = &Source{
	Name:    "node group",
	Action:  describeNodegroup,
	PerCall: 1,
	KeyOf: func(_ *policy.Policy, i *machine.Instance) string {
		cluster, name := cmp.Or(i.Tags[policy.NodegroupClusterTag], i.Tags["aws:eks:cluster-name"]), i.Tags[policy.NodegroupNameTag]
		if cluster == "" || name == "" {
			return ""
		}
		return cluster + "/" + name
	},
	IsOwn:    true,
	NotShown: errors.New("EKS does not show the node group that the instance's eks: tags name"),
	// A self-managed instance may carry the tags of a node group that EKS does not know.
	IfUnknown: nodegroupTags{},
	Output: Output{
		Command: "aws eks describe-nodegroup", Lists: []string{"nodegroup"}, KeyField: "nodegroupName", Fields: []string{"clusterName", "tags"},
	},
	Scope: func(partition, clusterID string) string {
		return fmt.Sprintf("arn:%s:eks:*:*:nodegroup/%s/*/*", partition, cmp.Or(clusterID, "*"))
	},
	merged: func(p *policy.Policy) bool { return p.NodegroupTags },
	reader: table[ekstypes.Nodegroup]{
		describe: describeOneNodegroup,
		convert: func(p *policy.Policy, g *ekstypes.Nodegroup, _ values) (string, Answer) {
			return aws.ToString(g.ClusterName) + "/" + aws.ToString(g.NodegroupName), nodegroupTags{relatedTags{rules.FactNodegroupTag: g.Tags}, p.NodegroupTags}
		},
		rows: []row[ekstypes.Nodegroup]{{spec: spec{Kind: rules.FactNodegroupTag, Keyed: true, Doc: "A tag of the EKS managed node group"}}},
	},
}

func describeOneNodegroup(ctx context.Context, client *awsapi.Client, keys []string, each func(*ekstypes.Nodegroup)) error {
	cluster, name, _ := strings.Cut(keys[0], "/")
	out, err := awsapi.Call(ctx, describeNodegroup, func(ctx context.Context) (*eks.DescribeNodegroupOutput, error) {
		return client.EKS.DescribeNodegroup(ctx, &eks.DescribeNodegroupInput{ClusterName: &cluster, NodegroupName: &name})
	})
	switch {
	case awsapi.FailureOf(err) == awsapi.NotFound:
		return nil
	case err == nil && out.Nodegroup != nil:
		each(out.Nodegroup)
	}
	return err
}

type nodegroupTags struct {
	relatedTags
	merged bool
}

func (g nodegroupTags) AddTo(instance *machine.Instance) {
	if g.relatedTags.AddTo(instance); g.merged {
		instance.NodegroupTags = g.relatedTags[rules.FactNodegroupTag]
	}
}
