package tagplan

import (
	"encoding/json"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/record"
)

// The tagger's record lists the tags that it wrote. Other releases read it too, and
// docs/development/formats.md specifies its format.
//
// A kubelet can write policy.TagRecordAnnotation, but not policy.TagSealLabel. So without a
// matching seal, the record is believed only where a forgery would gain a kubelet nothing.
const recordVersion = 1

// Claim says that the tagger wrote a tag.
type Claim struct {
	Value string
	// Replaced, if set, is the value that the tag had before.
	Replaced *string
	// Tried has other values that the tagger has tried to write. The tag may have any of
	// them, since it is not known whether those writes worked.
	Tried []string
}

// maxTried bounds the record of a tag whose writes keep failing.
const maxTried = 4

func (c Claim) covers(value string) bool {
	return value == c.Value || slices.Contains(c.Tried, value)
}

func (c Claim) trying(value string) Claim {
	if !c.covers(value) {
		c.Tried = append(slices.Clone(c.Tried[max(0, len(c.Tried)+1-maxTried):]), value)
	}
	return c
}

// Claims holds the claims on one resource, by tag key.
type Claims map[string]Claim

// Record is what the tagger must remember about a Node across a restart.
type Record struct {
	// Claims is by resource ID.
	Claims map[string]Claims
	// PodLabels has the last value that the Node's pods had for each label.
	PodLabels map[string]string
	// Doubted has the keys, by resource ID, of the claims that were ignored because the
	// record has no matching seal.
	Doubted map[string][]string
}

// byResource holds a T for each tag, by resource ID and key.
type byResource[T any] map[string]map[string]T

func (b byResource[T]) set(id, key string, value T) {
	if b[id] == nil {
		b[id] = map[string]T{}
	}
	b[id][key] = value
}

type storedRecord struct {
	Version   int                  `json:"version"`
	Tags      byResource[string]   `json:"tags"`
	Tried     byResource[[]string] `json:"tried,omitempty"`
	Replaced  byResource[string]   `json:"replaced,omitempty"`
	PodLabels map[string]string    `json:"podLabels,omitempty"`
}

// ReadRecord returns what can be believed of the Node's record, which is nothing
// if it is absent or unreadable. It reports false if a later release wrote it.
func ReadRecord(p *policy.Policy, node *v1.Node) (Record, bool) {
	text := node.Annotations[policy.TagRecordAnnotation]
	sealed := node.Labels[policy.TagSealLabel] == record.Digest(text)
	record := Record{Claims: map[string]Claims{}}
	var stored storedRecord
	if err := json.Unmarshal([]byte(text), &stored); err != nil || stored.Version > recordVersion {
		// Without a seal, a kubelet may have made up the version, to stop the tagger from
		// updating a guarded tag (see Policy.Guards).
		return record, stored.Version <= recordVersion || !sealed && p.WritesGuarded()
	}
	if sealed {
		record.PodLabels = stored.PodLabels
	}
	for id, tags := range stored.Tags {
		record.Claims[id] = Claims{}
		for _, key := range slices.Sorted(maps.Keys(tags)) {
			if !sealed && p.Guards(key) {
				record.doubt(id, key)
				continue
			}
			claim := Claim{Value: tags[key], Tried: stored.Tried[id][key]}
			if old, replaced := stored.Replaced[id][key]; replaced && sealed {
				claim.Replaced = &old
			}
			record.Claims[id][key] = claim
		}
	}
	return record, true
}

// HasOnlyCopy reports whether the Node's record has the earlier value of a replaced tag, apart
// from the claims that have been undone, which are by resource ID. It goes by the annotation
// whether or not that is sealed, since a value that cannot be trusted is still worth keeping.
func HasOnlyCopy(node *v1.Node, undone map[string]Claims) bool {
	var stored storedRecord
	// What can be read of a damaged record still counts.
	_ = json.Unmarshal([]byte(node.Annotations[policy.TagRecordAnnotation]), &stored)
	for id, replaced := range stored.Replaced {
		for key := range replaced {
			if undone[id][key].Replaced == nil {
				return true
			}
		}
	}
	// A later release may keep such values in another field.
	return stored.Version > recordVersion
}

func (r *Record) doubt(id, key string) {
	if r.Doubted == nil {
		r.Doubted = map[string][]string{}
	}
	r.Doubted[id] = append(r.Doubted[id], key)
}

// On returns a copy of the Node that carries the record, with a seal if it needs one.
func (r Record) On(p *policy.Policy, node *v1.Node) *v1.Node {
	stored := storedRecord{
		Version: recordVersion, Tags: byResource[string]{}, Tried: byResource[[]string]{}, Replaced: byResource[string]{}, PodLabels: r.PodLabels,
	}
	guarded := false
	for id, claims := range r.Claims {
		for key, claim := range claims {
			stored.Tags.set(id, key, claim.Value)
			if len(claim.Tried) > 0 {
				stored.Tried.set(id, key, claim.Tried)
			}
			if claim.Replaced != nil {
				stored.Replaced.set(id, key, *claim.Replaced)
			}
			guarded = guarded || p.Guards(key)
		}
	}
	next := WithoutTagRecord(node)
	if len(stored.Tags)+len(stored.PodLabels) > 0 {
		text, _ := json.Marshal(stored) // It holds only strings and numbers.
		next.Annotations[policy.TagRecordAnnotation] = string(text)
	}
	if guarded || len(stored.Replaced)+len(stored.PodLabels) > 0 {
		next.Labels[policy.TagSealLabel] = record.Digest(next.Annotations[policy.TagRecordAnnotation])
	}
	return next
}

// Unsaved returns the claims to act on if r could not be saved in place of old. It drops
// the claims that old lacks, so those tags are not written yet. The exception is a claim
// that overwrites a guarded tag, or a kubelet could keep that tag's value by making every
// write to its Node fail.
func (r Record) Unsaved(p *policy.Policy, old Record) Record {
	unsaved := Record{Claims: map[string]Claims{}, PodLabels: r.PodLabels}
	for id, claims := range r.Claims {
		unsaved.Claims[id] = maps.Clone(claims)
		maps.DeleteFunc(unsaved.Claims[id], func(key string, claim Claim) bool {
			_, claimed := old.Claims[id][key]
			return !claimed && (claim.Replaced == nil || !p.Guards(key))
		})
	}
	return unsaved
}

// WithoutTagRecord returns a copy of the Node without the tagger's record and its seal.
func WithoutTagRecord(node *v1.Node) *v1.Node {
	next := keys.Editable(node)
	delete(next.Annotations, policy.TagRecordAnnotation)
	delete(next.Labels, policy.TagSealLabel)
	return next
}
