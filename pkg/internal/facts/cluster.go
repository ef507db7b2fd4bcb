package facts

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/awsapi"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/machine"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/rules"
)

const describeCluster awsapi.Action = "eks:DescribeCluster"

// cluster supplies the tags of the EKS cluster that the cluster ID names.
var cluster = &Source{
	Name:     "EKS cluster",
	Action:   describeCluster,
	PerCall:  1,
	KeyOf:    func(p *policy.Policy, _ *machine.Instance) string { return p.ClusterID },
	NotShown: errors.New("EKS has no cluster of that name; correct --" + policy.FlagClusterID),
	Output:   Output{Command: "aws eks describe-cluster", Lists: []string{"cluster"}, KeyField: "name", Fields: []string{"tags"}},
	Scope: func(partition, clusterID string) string {
		return fmt.Sprintf("arn:%s:eks:*:*:cluster/%s", partition, cmp.Or(clusterID, "*"))
	},
	reader: table[ekstypes.Cluster]{
		describe: describeOneCluster,
		convert: func(_ *policy.Policy, c *ekstypes.Cluster, _ values) (string, Answer) {
			return aws.ToString(c.Name), relatedTags{rules.FactClusterTag: c.Tags}
		},
		rows: []row[ekstypes.Cluster]{{spec: spec{
			Kind: rules.FactClusterTag, Keyed: true, Doc: "A tag of the EKS cluster that the cluster ID names", Synonyms: []string{"eks-tag", "eks-cluster-tag"},
		}}},
	},
}

func describeOneCluster(ctx context.Context, client *awsapi.Client, names []string, each func(*ekstypes.Cluster)) error {
	return aroundUnknown(names, func(names []string) error {
		out, err := awsapi.Call(ctx, describeCluster, func(ctx context.Context) (*eks.DescribeClusterOutput, error) {
			return client.EKS.DescribeCluster(ctx, &eks.DescribeClusterInput{Name: &names[0]})
		})
		if err == nil && out.Cluster != nil {
			each(out.Cluster)
		}
		return err
	})
}
