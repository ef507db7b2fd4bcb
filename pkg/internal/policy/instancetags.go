package policy

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

// EC2's limits on tags. Keys that start with "aws:" are not counted.
const (
	MaxTagsPerResource = 50
	MaxTagValueLength  = 256
	MaxTagKeyLength    = 128
)

// Tags that mark a cluster's instances.
const (
	ClusterTagPrefix = "kubernetes.io/cluster/"
	LegacyClusterTag = "KubernetesCluster"
)

// ClusterNameTags have the cluster's ID as their value. They have no '/', which EC2
// forbids where instance metadata tags are on.
var ClusterNameTags = []string{LegacyClusterTag, "aws:eks:cluster-name", "eks:cluster-name", "eks:eks-cluster-name"}

const (
	autoscalerPrefix = "k8s.io/cluster-autoscaler/"
	rolePrefix       = "k8s.io/role/"

	// NodeTemplatePrefix starts the tags that describe a group's Nodes to
	// cluster-autoscaler.
	NodeTemplatePrefix = autoscalerPrefix + "node-template/"
)

// ResourceType is a kind of EC2 resource, spelt as in an ARN.
type ResourceType string

// The resources that the tagger can write to.
const (
	ResourceInstance         ResourceType = "instance"
	ResourceVolume           ResourceType = "volume"
	ResourceNetworkInterface ResourceType = "network-interface"
)

// InstanceTag is one tag that the tagger maintains.
type InstanceTag struct {
	Key   string
	Value Template

	// origin names the flag entry or the place in the file that asked for it.
	origin string
}

func parseResourceType(entry string) (ResourceType, error) {
	valid := []string{string(ResourceInstance), string(ResourceVolume), string(ResourceNetworkInterface)}
	if !slices.Contains(valid, entry) {
		return "", unknownName("resource", entry, valid)
	}
	return ResourceType(entry), nil
}

// parseTaggerLabel parses LABEL or LABEL=TAGKEY.
func parseTaggerLabel(entry string) (InstanceTag, error) {
	label, key, renamed := strings.Cut(entry, "=")
	label, key = strings.TrimSpace(label), strings.TrimSpace(key)
	if !renamed {
		key = label
	}
	if err := CheckKey(label); err != nil {
		return InstanceTag{}, fmt.Errorf("invalid label key %q: %w", label, err)
	}
	return InstanceTag{
		Key:    key,
		Value:  Template{literals: []string{"", ""}, references: []reference{{fact: Fact{Kind: FactLabel, Key: label}}}},
		origin: fmt.Sprintf("--%s: %q", FlagTaggerLabels, entry),
	}, nil
}

// checkTagKey refuses the keys whose value would grant something: a kubelet
// chooses most of its labels, and so the values of the tagger's tags.
func (p *Policy) checkTagKey(key string) error {
	switch {
	case key == "" || utf8.RuneCountInString(key) > MaxTagKeyLength:
		return fmt.Errorf("a tag key has 1 to %d characters", MaxTagKeyLength)
	case strings.Contains(key, "${"):
		return errors.New("a tag key must be literal; ${...} belongs in its value")
	case isReservedTag(key):
		return fmt.Errorf("tag %q is reserved: AWS or another controller finds resources or takes labels by it; choose another tag key", key)
	case p.reads(key):
		return fmt.Errorf("the policy also reads tag %q, so a kubelet could choose its own labels through it; choose another tag key", key)
	}
	return nil
}

func isReservedTag(key string) bool {
	domain, _ := splitKey(key)
	return slices.Contains([]string{"Name", LegacyClusterTag, "CSIVolumeName"}, key) ||
		hasAnyPrefix(strings.ToLower(key), "aws:", "eks:") ||
		hasAnyPrefix(key, ClusterTagPrefix, autoscalerPrefix, rolePrefix,
			"kubernetes.io/created-for/", "sigs.k8s.io/cluster-api-provider-aws/") ||
		within(domain, "kops.k8s.io", "karpenter.sh", "karpenter.k8s.aws",
			"ebs.csi.aws.com", "node.k8s.amazonaws.com", "cluster.k8s.amazonaws.com")
}

// checkInstanceTags runs once the flags and the file are both read, because
// either may name a tag that the other one reads.
func (p *Policy) checkInstanceTags(found *Problems) {
	slices.SortStableFunc(p.InstanceTags, func(a, b InstanceTag) int { return strings.Compare(a.Key, b.Key) })
	for i, tag := range p.InstanceTags {
		found.add(tag.origin, p.checkTagKey(tag.Key))
		if i > 0 && p.InstanceTags[i-1].Key == tag.Key {
			found.add(tag.origin, fmt.Errorf("tag %q is already set by %s", tag.Key, p.InstanceTags[i-1].origin))
		}
	}
}
