package plan

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	v1 "k8s.io/api/core/v1"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
)

// Resource is something in EC2 that has tags.
type Resource struct {
	Type policy.ResourceType
	ID   string
}

// Resources lists what the tagger is to tag for an instance.
func Resources(p *policy.Policy, instance *Instance) []Resource {
	var resources []Resource
	add := func(resourceType policy.ResourceType, ids ...string) {
		for _, id := range ids {
			if id != "" && p.Tags(resourceType) {
				resources = append(resources, Resource{Type: resourceType, ID: id})
			}
		}
	}
	add(policy.ResourceInstance, string(instance.ID))
	add(policy.ResourceVolume, instance.LaunchVolumes...)
	add(policy.ResourceNetworkInterface, instance.PrimaryInterface)
	return resources
}

// AttachedIDs returns the IDs of the resources whose tags do not come with
// those of their instance.
func AttachedIDs(resources []Resource) []string {
	var ids []string
	for _, resource := range resources {
		if resource.Type != policy.ResourceInstance {
			ids = append(ids, resource.ID)
		}
	}
	return ids
}

// TagInput is what the plan for one resource is made from.
type TagInput struct {
	Node     *v1.Node
	Instance *Instance
	Resource Resource
	// Actual holds the resource's tags, and Written those that the tagger wrote.
	Actual, Written map[string]string
}

// TagResult is the plan for one resource.
type TagResult struct {
	Create map[string]string
	// Delete has the values too, so that EC2 spares a tag that has just changed.
	Delete map[string]string
	// Written is what to record before making the calls. It already claims the
	// new keys, so a crash in between cannot orphan them.
	Written map[string]string
	// Problems has a cause and a remedy for each tag that cannot be written.
	Problems []string
	Changes  []Change
}

var metadataTagKey = regexp.MustCompile(`^[A-Za-z0-9+\-=.,_:@]+$`)

// ForResource plans the tags of one resource. The caller has checked the
// Node's identity.
func ForResource(p *policy.Policy, in TagInput) TagResult {
	r := TagResult{Create: map[string]string{}, Delete: map[string]string{}, Written: map[string]string{}}
	if in.Resource.Type == policy.ResourceVolume && isPersistentVolume(in.Actual) {
		return r
	}
	room := policy.MaxTagsPerResource - countUserTags(in.Actual)

	// The tags are sorted, so the same ones fit every time.
	for _, tag := range p.InstanceTags {
		want, presence := tag.Value.Expand(in.fact)
		wanted := presence == policy.Present
		actual, present := in.Actual[tag.Key]
		written, ours := in.Written[tag.Key]
		if wanted {
			if problem := in.checkTag(tag.Key, want, present || room > 0); problem != "" {
				r.Problems = append(r.Problems, fmt.Sprintf("tag %q on %s: %s", tag.Key, in.Resource.ID, problem))
				wanted = false
			}
		}
		switch {
		case presence == policy.Unread:
			if ours {
				r.Written[tag.Key] = written
			}
		case !wanted:
			if ours && present && actual == written {
				r.Delete[tag.Key], r.Written[tag.Key] = written, written
			}
		case present && actual == want:
			// One that was already there, from a launch template, is not adopted.
			if ours {
				r.Written[tag.Key] = want
			}
		case present && ours && actual == written:
			r.Create[tag.Key], r.Written[tag.Key] = want, written
		default:
			r.Create[tag.Key], r.Written[tag.Key] = want, want
			if !present {
				room--
			}
		}
	}
	r.Changes = tagChanges(in.Actual, r)
	return r
}

func (in TagInput) fact(fact policy.Fact) (string, policy.Presence) {
	var value string
	var found bool
	switch fact.Kind {
	case policy.FactLabel:
		value, found = in.Node.Labels[fact.Key]
	case policy.FactAnnotation:
		value, found = in.Node.Annotations[fact.Key]
	default:
		return in.Instance.fact(fact)
	}
	return value, policy.PresentIf(found)
}

// checkTag foresees EC2's refusals, each of which would fail a shared call.
func (in TagInput) checkTag(key, value string, fits bool) string {
	switch {
	case utf8.RuneCountInString(value) > policy.MaxTagValueLength:
		return fmt.Sprintf("the value is over EC2's limit of %d characters; shorten it", policy.MaxTagValueLength)
	case in.Resource.Type == policy.ResourceInstance && in.Instance.MetadataTags &&
		(!metadataTagKey.MatchString(key) || slices.Contains([]string{".", "..", "_index"}, key)):
		return "instance metadata tags are on, so EC2 takes no '/' or space in a key; rename it with LABEL=TAGKEY, or under instanceTags"
	case !fits:
		return fmt.Sprintf("the resource is at EC2's limit of %d tags; remove some, or configure fewer", policy.MaxTagsPerResource)
	}
	return ""
}

// isPersistentVolume reports whether the tags are those of a volume that
// Kubernetes provisioned, which moves between Nodes.
func isPersistentVolume(tags map[string]string) bool {
	return slices.ContainsFunc([]string{"ebs.csi.aws.com/cluster", "CSIVolumeName", "kubernetes.io/created-for/pv/name"}, func(key string) bool {
		_, ok := tags[key]
		return ok
	})
}

func countUserTags(tags map[string]string) int {
	n := 0
	for key := range tags {
		if !strings.HasPrefix(key, "aws:") {
			n++
		}
	}
	return n
}

func tagChanges(actual map[string]string, r TagResult) []Change {
	var changes []Change
	for _, key := range slices.Sorted(maps.Keys(r.Create)) {
		action, value := actionOn(actual, key, new(r.Create[key]))
		changes = append(changes, Change{Action: action, Kind: KindTag, Key: key, Target: key + "=" + value}.replacing(key+"="+actual[key]))
	}
	for _, key := range slices.Sorted(maps.Keys(r.Delete)) {
		changes = append(changes, Change{Action: Remove, Kind: KindTag, Key: key, Target: key + "=" + r.Delete[key]})
	}
	return changes
}
