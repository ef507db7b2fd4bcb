package wanted

import (
	"fmt"
	"strings"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/machine"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
)

// CheckIdentity returns an error if the Node's name does not match the instance, or if the
// instance is not in the cluster. The check is needed because a kubelet's credential
// proves its Node's name, but not its providerID.
func CheckIdentity(p *policy.Policy, nodeName string, instance *machine.Instance) error {
	if !nameMatches(p, nodeName, instance) {
		return fmt.Errorf("the Node claims to be instance %s, but is not named after that ID or its private DNS name %q; correct the Node's name or providerID, or set --%s=false",
			instance.ID, instance.PrivateDNSName, policy.FlagVerifyNodeName)
	}
	if p.ClusterID == "" || machine.NamesCluster(instance.Tags, p.ClusterID) || machine.NamesCluster(instance.GroupTags, p.ClusterID) {
		return nil
	}
	return fmt.Errorf("instance %s has neither the tag %s%s nor %s=%[3]s; add one, or correct --%[5]s",
		instance.ID, policy.ClusterTagPrefix, p.ClusterID, policy.LegacyClusterTag, policy.FlagClusterID)
}

func nameMatches(p *policy.Policy, nodeName string, instance *machine.Instance) bool {
	host := firstLabel(nodeName)
	return !p.VerifyNodeName ||
		host == string(instance.ID) ||
		host != "" && strings.EqualFold(host, firstLabel(instance.PrivateDNSName))
}

func firstLabel(name string) string {
	label, _, _ := strings.Cut(name, ".")
	return label
}
