package plan

import (
	"fmt"
	"strings"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
)

// CheckIdentity says why the Node may not be the instance that it claims to
// be. A kubelet's credential proves its Node's name, but not its providerID.
func CheckIdentity(p *policy.Policy, nodeName string, instance *Instance) error {
	if !nameMatches(p, nodeName, instance) {
		return fmt.Errorf("the Node claims to be instance %s, but is not named after that ID or its private DNS name %q; correct the Node's name or providerID, or set --%s=false",
			instance.ID, instance.PrivateDNSName, policy.FlagVerifyNodeName)
	}
	if p.ClusterID == "" || instance.Tags[policy.LegacyClusterTag] == p.ClusterID {
		return nil
	}
	if _, ok := instance.Tags[policy.ClusterTagPrefix+p.ClusterID]; !ok {
		return fmt.Errorf("instance %s lacks the tag %s%s; add it, or correct --%s",
			instance.ID, policy.ClusterTagPrefix, p.ClusterID, policy.FlagClusterID)
	}
	return nil
}

func nameMatches(p *policy.Policy, nodeName string, instance *Instance) bool {
	host := firstLabel(nodeName)
	return !p.VerifyNodeName ||
		host == string(instance.ID) ||
		host != "" && strings.EqualFold(host, firstLabel(instance.PrivateDNSName))
}
