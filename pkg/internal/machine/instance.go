// Package machine describes an EC2 instance as AWS shows it. The packages that read AWS
// and those that plan share it.
package machine

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/rules"
)

// GroupNameTag names an instance's Auto Scaling group.
const GroupNameTag = "aws:autoscaling:groupName"

// Instance is what AWS says about one machine. It is shared, and never changed
// once it has been read.
type Instance struct {
	ID             InstanceID
	PrivateDNSName string
	LaunchTime     time.Time
	Type           string
	Zone, Subnet   string
	// CapacityBlock is the ID of the instance's Capacity Reservation, if that is a Capacity Block.
	CapacityBlock string
	// Template is set if only the launch template can tell whether the instance is outdated.
	Template *TemplateQuestion

	// Facts has the instance's value for each fact that the policy uses.
	Facts map[rules.FactKind]string

	Tags map[string]string
	// GroupTags and NodegroupTags are set only if the policy treats them as tags of the instance.
	GroupTags, NodegroupTags map[string]string
	// Related has the tags of the instance's subnet, group, node group and cluster, by the
	// fact that names them.
	Related map[rules.FactKind]map[string]string
	// Unread has the facts that have not been read, so that their absence proves nothing. An
	// entry without a key stands for every key.
	Unread []rules.Fact

	// MetadataTags is set when the instance serves its tags through the
	// metadata service, which narrows the keys that EC2 accepts.
	MetadataTags     bool
	LaunchVolumes    []string
	PrimaryInterface string
}

// TemplateQuestion asks whether a launch template's Alias, which is $Latest or $Default, still
// stands for the Version that an instance was launched from.
type TemplateQuestion struct {
	ID, Alias, Version string
}

// Group returns the name of the instance's Auto Scaling group, if it has one.
func (i *Instance) Group() string {
	return i.Tags[GroupNameTag]
}

// Pool names the instance's Auto Scaling group, or else its Karpenter NodePool. It is empty
// if the instance has neither.
func (i *Instance) Pool() string {
	for _, tag := range []string{GroupNameTag, "karpenter.sh/nodepool"} {
		if name := i.Tags[tag]; name != "" {
			return tag + "=" + name
		}
	}
	return ""
}

// AllTags merges the tags of the instance, its group and its node group. The group's tags
// win, because the instance's copy of them dates from its launch and misses later edits.
// The node group's tags are the weakest.
func (i *Instance) AllTags() map[string]string {
	if len(i.GroupTags)+len(i.NodegroupTags) == 0 {
		return i.Tags
	}
	tags := make(map[string]string, len(i.Tags)+len(i.GroupTags)+len(i.NodegroupTags))
	maps.Copy(tags, i.NodegroupTags)
	maps.Copy(tags, i.Tags)
	maps.Copy(tags, i.GroupTags)
	return tags
}

// Tagless reports whether the instance has no tags at all. That proves nothing,
// because EC2 can show an instance before its tags.
func (i *Instance) Tagless() bool {
	return len(i.Tags) == 0
}

// tagsTrailFor is how long after a launch AWS advises allowing for its tags to show.
const tagsTrailFor = 5 * time.Minute

// AwaitsTags reports whether the instance shows no tags, and is so new that they may be late.
func (i *Instance) AwaitsTags(now time.Time) bool {
	return i.Tagless() && now.Sub(i.LaunchTime) < tagsTrailFor
}

// factsFromTags depend on the instance's tags, which also name its group and node group.
var factsFromTags = []rules.FactKind{rules.FactTag, rules.FactGroup, rules.FactGroupTag, rules.FactNodegroupTag, rules.FactOutdated}

// Fact returns the value of a fact, and whether the instance has it.
func (i *Instance) Fact(fact rules.Fact) (string, rules.Presence) {
	// Two sources can have a say in one fact, which is then unread until both have answered.
	if fact.Key == "" && slices.Contains(i.Unread, fact) {
		return "", rules.Unread
	}
	if value, found := i.find(fact); found {
		return value, rules.Present
	}
	if i.isUnread(fact) {
		return "", rules.Unread
	}
	return "", rules.Absent
}

func (i *Instance) isUnread(fact rules.Fact) bool {
	return slices.Contains(i.Unread, fact) || slices.Contains(i.Unread, rules.Fact{Kind: fact.Kind}) ||
		i.Tagless() && slices.Contains(factsFromTags, fact.Kind)
}

func (i *Instance) find(fact rules.Fact) (value string, found bool) {
	switch {
	case fact.Key == "":
		value, found = i.Facts[fact.Kind]
	case fact.Kind != rules.FactTag:
		value, found = i.Related[fact.Kind][fact.Key]
	default:
		for _, tags := range []map[string]string{i.GroupTags, i.Tags, i.NodegroupTags} {
			if value, found = tags[fact.Key]; found {
				break
			}
		}
	}
	return value, found
}

// Reads are the last two good reads of an instance.
type Reads struct {
	Current *Instance
	// Previous is the good read before Current, or nil if there was none.
	Previous *Instance
}

// NamesCluster reports whether the tags are those of a member of the cluster.
func NamesCluster(tags map[string]string, id string) bool {
	_, tagged := tags[policy.ClusterTagPrefix+id]
	return tagged || slices.ContainsFunc(policy.ClusterNameTags, func(key string) bool { return tags[key] == id })
}

// StockClusterID returns the ID that the stock cloud takes from an instance's tags, or "". That
// cloud refuses to start if the tags name two clusters.
func StockClusterID(tags map[string]string) string {
	for key := range tags {
		if id, named := strings.CutPrefix(key, policy.ClusterTagPrefix); named {
			return id
		}
	}
	return tags[policy.LegacyClusterTag]
}

// ClustersIn returns the ID of each cluster that the tags name.
func ClustersIn(tags map[string]string) []string {
	var ids []string
	for key, value := range tags {
		if id, named := strings.CutPrefix(key, policy.ClusterTagPrefix); named {
			ids = append(ids, id)
		} else if slices.Contains(policy.ClusterNameTags, key) {
			ids = append(ids, value)
		}
	}
	return ids
}
