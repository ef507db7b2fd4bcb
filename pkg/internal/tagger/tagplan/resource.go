// Package tagplan decides which tags an instance and its resources should have. It writes
// nothing itself, so the tagger and the kubectl plugin share it.
package tagplan

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"unicode/utf8"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/machine"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/rules"
)

// Resource is something in EC2 that has tags.
type Resource struct {
	Type policy.ResourceType
	ID   string
}

// Resources lists what the tagger is to tag for an instance.
func Resources(p *policy.Policy, instance *machine.Instance) []Resource {
	return slices.DeleteFunc(AllResources(instance), func(r Resource) bool { return !p.Tags(r.Type) })
}

// AllResources lists what the tagger could tag under any policy.
func AllResources(instance *machine.Instance) []Resource {
	resources := []Resource{{Type: policy.ResourceInstance, ID: string(instance.ID)}}
	for _, id := range instance.LaunchVolumes {
		resources = append(resources, Resource{Type: policy.ResourceVolume, ID: id})
	}
	resources = append(resources, Resource{Type: policy.ResourceNetworkInterface, ID: instance.PrimaryInterface})
	return slices.DeleteFunc(resources, func(r Resource) bool { return r.ID == "" })
}

// AttachedIDs returns the IDs of the volumes and network interfaces. Reading an instance
// does not return their tags.
func AttachedIDs(resources []Resource) []string {
	var ids []string
	for _, resource := range resources {
		if resource.Type != policy.ResourceInstance {
			ids = append(ids, resource.ID)
		}
	}
	return ids
}

// Input is what the plan for one resource is made from.
type Input struct {
	Sources
	Resource Resource
	// Actual holds the resource's tags, and Claims those that the tagger wrote.
	Actual map[string]string
	Claims Claims
}

// Result is the plan for one resource.
type Result struct {
	Create map[string]string
	// Restore has the old values to put back.
	Restore map[string]string
	// Delete has the tags to delete. It has their values too, so that EC2 keeps a tag that
	// someone has just changed.
	Delete map[string]string
	// Claims is what to save in the record before making the calls. It already has the new
	// keys, so that a crash cannot leave a tag that the record does not list.
	Claims Claims
	// Values has what each tag should be, apart from those that have a problem.
	Values []Value
	// Problems has a cause and a remedy for each tag that cannot be written.
	Problems []string
	Changes  []keys.Change
}

func newResult() Result {
	return Result{Create: map[string]string{}, Restore: map[string]string{}, Delete: map[string]string{}, Claims: Claims{}}
}

var metadataTagKey = regexp.MustCompile(`^[A-Za-z0-9+\-=.,_:@]+$`)

// ForResource plans the tags of one resource. The caller has checked the
// Node's identity.
func ForResource(p *policy.Policy, in Input) Result {
	r := newResult()
	if in.Resource.Type == policy.ResourceVolume && isPersistentVolume(in.Actual) {
		return r
	}
	room := policy.MaxTagsPerResource - policy.CountUserTags(in.Actual)

	// The tags are sorted, so the same ones fit every time.
	for _, want := range Values(p, in.Sources, in.Claims) {
		actual, present := in.Actual[want.Key]
		claim, ours := in.Claims[want.Key]
		if problem := in.checkTag(want.Key, want.Value, present || room > 0); want.Presence == rules.Present && problem != "" {
			r.Problems = append(r.Problems, fmt.Sprintf("tag %q on %s: %s", want.Key, in.Resource.ID, problem))
			want.Presence = rules.Absent
		} else if in.wouldRelabel(p, want) {
			r.Problems = append(r.Problems, fmt.Sprintf("tag %q on %s: someone else has set it to %q and the labeler reads it, so it is not replaced with %q; "+
				"delete the tag to hand it to the tagger, or have the tagger write another key", want.Key, in.Resource.ID, actual, want.Value))
			// The tag and any claim on it stay as they are, as for a source that cannot be read.
			want.Presence = rules.Unread
		} else {
			r.Values = append(r.Values, want)
		}

		switch {
		case want.Presence == rules.Unread:
		case want.Presence == rules.Absent:
			ours = ours && r.undo(want.Key, claim, in.Actual)
		case present && actual == want.Value:
			// A tag that already had this value, as from a launch template, does not become the
			// tagger's.
			claim.Value, claim.Tried = want.Value, nil
		case ours:
			// The old value stays claimed until the new one is known to be written.
			r.Create[want.Key], claim = want.Value, claim.trying(want.Value)
		default:
			if present {
				claim.Replaced = &actual
			}
			r.Create[want.Key], claim.Value, ours = want.Value, want.Value, true
		}
		if _, creates := r.Create[want.Key]; creates && !present {
			room--
		}
		if ours {
			r.Claims[want.Key] = claim
		}
	}

	// A tag whose key is no longer configured stays, and so does its claim. But if it
	// replaced a value, that comes back, so that a rollback repairs a mistake.
	for key, claim := range in.Claims {
		actual, present := in.Actual[key]
		if !p.Writes(key) && present && claim.covers(actual) && (claim.Replaced == nil || r.undo(key, claim, in.Actual)) {
			r.Claims[key] = claim
		}
	}
	r.Changes = tagChanges(in.Actual, r)
	return r
}

// Undo plans the removal of every claimed tag of one resource.
func Undo(claims Claims, actual map[string]string) Result {
	r := newResult()
	for key, claim := range claims {
		r.undo(key, claim, actual)
	}
	r.Changes = tagChanges(actual, r)
	return r
}

// undo deletes a tag, or gives it back its old value. It reports false if there is
// nothing to undo, as when someone else has changed the tag since.
func (r Result) undo(key string, claim Claim, actual map[string]string) bool {
	switch value, present := actual[key]; {
	case !present || !claim.covers(value) || claim.Replaced != nil && value == *claim.Replaced:
		return false
	case claim.Replaced != nil:
		r.Restore[key] = *claim.Replaced
	default:
		r.Delete[key] = value
	}
	return true
}

// Writes returns what CreateTags is to set: the new values and the restored ones.
func (r Result) Writes() map[string]string {
	tags := maps.Clone(r.Create)
	maps.Copy(tags, r.Restore)
	return tags
}

// wouldRelabel reports whether the write would replace someone else's value of a tag that the
// labeler reads. That would change the Node, and taking the tagger out again would not undo it.
func (in Input) wouldRelabel(p *policy.Policy, want Value) bool {
	actual, present := in.Actual[want.Key]
	if want.Presence != rules.Present || !present || actual == want.Value {
		return false
	}
	if claim, claimed := in.Claims[want.Key]; claimed && claim.covers(actual) {
		return false
	}
	return in.Resource.Type == policy.ResourceInstance && p.LabelerReads(want.Key)
}

// checkTag returns the reason why EC2 would refuse the tag, or "". A refusal would fail a
// call that other resources share.
func (in Input) checkTag(key, value string, fits bool) string {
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

func tagChanges(actual map[string]string, r Result) []keys.Change {
	var changes []keys.Change
	writes := r.Writes()
	for _, key := range slices.Sorted(maps.Keys(writes)) {
		changes = append(changes, keys.Change{Slot: keys.Slot{Kind: keys.Tag, Key: key}, From: keys.ValueIn(actual, key), To: keys.ValueOf(writes[key])})
	}
	for _, key := range slices.Sorted(maps.Keys(r.Delete)) {
		changes = append(changes, keys.Change{Slot: keys.Slot{Kind: keys.Tag, Key: key}, From: keys.ValueOf(r.Delete[key])})
	}
	return changes
}
