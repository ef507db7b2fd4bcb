package policy

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/rules"
)

// EC2's limits on tags. Keys that start with "aws:" are not counted.
const (
	MaxTagsPerResource = 50
	MaxTagValueLength  = 256
	MaxTagKeyLength    = 128
)

// NameTag is what the console shows as a resource's name.
const NameTag = "Name"

// Tags that mark a cluster's instances.
const (
	ClusterTagPrefix = "kubernetes.io/cluster/"
	LegacyClusterTag = "KubernetesCluster"
)

// Tags by which an instance names its EKS managed node group.
const (
	NodegroupNameTag    = "eks:nodegroup-name"
	NodegroupClusterTag = "eks:cluster-name"
)

// ClusterNameTags have the cluster's ID as their value. They have no '/', which EC2
// forbids where instance metadata tags are on.
var ClusterNameTags = []string{LegacyClusterTag, "aws:eks:cluster-name", NodegroupClusterTag, "eks:eks-cluster-name"}

const (
	autoscalerPrefix = "k8s.io/cluster-autoscaler/"
	rolePrefix       = "k8s.io/role/"

	// AutoscalerDiscoveryPrefix and a cluster's ID make the tag by which cluster-autoscaler finds a group.
	AutoscalerDiscoveryPrefix = autoscalerPrefix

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
	Value rules.Template

	// Origin names the flag entry or the place in the file that asked for it.
	Origin string
}

// CheckTagKey checks what holds for any key that the tagger is to write.
func CheckTagKey(key string) error {
	switch {
	case key == "" || utf8.RuneCountInString(key) > MaxTagKeyLength:
		return fmt.Errorf("a tag key has 1 to %d characters", MaxTagKeyLength)
	case strings.Contains(key, "${"):
		return errors.New("a tag key must be literal; ${...} belongs in its value")
	case isReservedTag(key):
		return fmt.Errorf("tag %q is reserved: AWS or another controller finds resources or takes labels by it; choose another tag key", key)
	}
	return nil
}

// CheckTagValue refuses a value that comes from the cluster for a key whose value
// grants something. A kubelet chooses most of its labels, and anyone those of a pod.
func (p *Policy) CheckTagValue(tag InstanceTag) error {
	switch fromCluster := slices.ContainsFunc(tag.Value.Facts(), rules.Fact.IsFromNode); {
	case fromCluster && tag.Key == NameTag:
		return fmt.Errorf("tag %q is reserved for values from AWS, since people and tools find machines by it; choose another tag key", tag.Key)
	case fromCluster && p.reads(tag.Key):
		return fmt.Errorf("the policy also reads tag %q, so a kubelet or a pod could choose labels through it; choose another tag key", tag.Key)
	case p.readsItself(tag):
		return fmt.Errorf("tag %q would read itself; to copy it from the Auto Scaling group or the node group, use --%s", tag.Key, FlagTaggerInherit)
	}
	return nil
}

// readsItself follows the tag's references through the other instance tags.
func (p *Policy) readsItself(start InstanceTag) bool {
	reached := sets.New[string]()
	for todo := []InstanceTag{start}; len(todo) > 0; todo = todo[1:] {
		for _, fact := range todo[0].Value.Facts() {
			if tag, written := p.instanceTag(fact.Key); fact.Kind == rules.FactTag && written && !reached.Has(fact.Key) {
				reached.Insert(fact.Key)
				todo = append(todo, tag)
			}
		}
	}
	return reached.Has(start.Key)
}

func (p *Policy) instanceTag(key string) (InstanceTag, bool) {
	i, found := slices.BinarySearchFunc(p.InstanceTags, key, func(tag InstanceTag, key string) int { return strings.Compare(tag.Key, key) })
	if !found {
		return InstanceTag{}, false
	}
	return p.InstanceTags[i], true
}

// HasTags reports whether the tagger has anything to write.
func (p *Policy) HasTags() bool {
	return len(p.InstanceTags)+len(p.Inherited) > 0
}

// Tags reports whether the tagger writes to this type of resource.
func (p *Policy) Tags(resource ResourceType) bool {
	return p.HasTags() && slices.Contains(p.Resources, resource)
}

// Writes reports whether the tagger maintains the tag with this key.
func (p *Policy) Writes(tagKey string) bool {
	_, named := p.instanceTag(tagKey)
	return named || p.Inherits(tagKey)
}

// Guards reports whether a tag is guarded, which means that a kubelet must not be able to
// change or remove it by forging the record. A tag is unguarded only if it is one of
// InstanceTags, takes its value from the Node or the instance, is not Name, and is not
// read by the policy.
func (p *Policy) Guards(tagKey string) bool {
	tag, named := p.instanceTag(tagKey)
	return !named || tagKey == NameTag || p.reads(tagKey) || slices.ContainsFunc(tag.Value.Facts(), func(fact rules.Fact) bool {
		return fact.Key != "" && !slices.Contains([]rules.FactKind{rules.FactTag, rules.FactLabel, rules.FactAnnotation}, fact.Kind)
	})
}

// WritesGuarded reports whether the tagger may write a tag for which Guards holds.
func (p *Policy) WritesGuarded() bool {
	return len(p.Inherited) > 0 || slices.ContainsFunc(p.InstanceTags, func(tag InstanceTag) bool { return p.Guards(tag.Key) })
}

// PodLabels returns the keys of the pod labels that the instance tags use, sorted.
func (p *Policy) PodLabels() []string {
	keys := sets.New[string]()
	for _, tag := range p.InstanceTags {
		for _, fact := range tag.Value.Facts() {
			if fact.Kind == rules.FactPodLabel {
				keys.Insert(fact.Key)
			}
		}
	}
	return sets.List(keys)
}

// CountUserTags counts the tags that use up MaxTagsPerResource.
func CountUserTags(tags map[string]string) int {
	n := 0
	for key := range tags {
		if !strings.HasPrefix(key, "aws:") {
			n++
		}
	}
	return n
}
