package plan

import (
	"encoding/json"
	"maps"

	v1 "k8s.io/api/core/v1"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
)

// The tagger's record is stored data, and docs/ownership.md specifies it.
//
// A kubelet can write the annotation, but not the seal. So without a matching seal,
// the record is believed only where a forgery would gain a kubelet nothing.
const (
	TagRecordAnnotation = policy.Namespace + "tagger-record"
	TagSealLabel        = policy.SealDomain + "/tagger-record"
)

const tagRecordVersion = 1

// Claim says that the tagger wrote a tag.
type Claim struct {
	Value string
	// Replaced, if set, is the value that the tag had before.
	Replaced *string
}

// Claims holds those on one resource, by tag key.
type Claims map[string]Claim

// TagRecord is what the tagger must remember about a Node across a restart.
type TagRecord struct {
	// Claims is by resource ID.
	Claims map[string]Claims
	// PodLabels has the last value that the Node's pods had for each label.
	PodLabels map[string]string
	// Sealed is set on a record that was read with a matching seal.
	Sealed bool
}

type tagsByResource map[string]map[string]string

func (t tagsByResource) set(id, key, value string) {
	if t[id] == nil {
		t[id] = map[string]string{}
	}
	t[id][key] = value
}

type storedTagRecord struct {
	Version   int               `json:"version"`
	Tags      tagsByResource    `json:"tags"`
	Replaced  tagsByResource    `json:"replaced,omitempty"`
	PodLabels map[string]string `json:"podLabels,omitempty"`
}

// ReadTagRecord returns what can be believed of the Node's record, which is nothing
// if it is absent or unreadable. It reports false if a later release wrote it.
func ReadTagRecord(p *policy.Policy, node *v1.Node) (TagRecord, bool) {
	text := node.Annotations[TagRecordAnnotation]
	seal, hasSeal := node.Labels[TagSealLabel]
	record := TagRecord{Claims: map[string]Claims{}, Sealed: hasSeal && seal == digest(text, digestBytes)}
	var stored storedTagRecord
	if err := json.Unmarshal([]byte(text), &stored); err != nil || stored.Version > tagRecordVersion {
		return record, stored.Version <= tagRecordVersion || hasSeal && !record.Sealed
	}
	if record.Sealed {
		record.PodLabels = stored.PodLabels
	}
	for id, tags := range stored.Tags {
		record.Claims[id] = Claims{}
		for key, value := range tags {
			claim := Claim{Value: value}
			if old, replaced := stored.Replaced[id][key]; replaced && record.Sealed {
				claim.Replaced = &old
			}
			if record.Sealed || !p.Guards(key) {
				record.Claims[id][key] = claim
			}
		}
	}
	return record, true
}

// On returns a copy of the Node that carries the record, with a seal if it needs one.
func (r TagRecord) On(p *policy.Policy, node *v1.Node) *v1.Node {
	stored := storedTagRecord{Version: tagRecordVersion, Tags: tagsByResource{}, Replaced: tagsByResource{}, PodLabels: r.PodLabels}
	guarded := false
	for id, claims := range r.Claims {
		for key, claim := range claims {
			stored.Tags.set(id, key, claim.Value)
			if claim.Replaced != nil {
				stored.Replaced.set(id, key, *claim.Replaced)
			}
			guarded = guarded || p.Guards(key)
		}
	}
	next := editable(node)
	removeTagRecord(next)
	if len(stored.Tags)+len(stored.PodLabels) > 0 {
		next.Annotations[TagRecordAnnotation] = mustMarshal(stored)
	}
	if guarded || len(stored.Replaced)+len(stored.PodLabels) > 0 {
		next.Labels[TagSealLabel] = digest(next.Annotations[TagRecordAnnotation], digestBytes)
	}
	return next
}

// Within returns the record without the claims on tags that the other one does not claim.
func (r TagRecord) Within(other TagRecord) TagRecord {
	within := TagRecord{Claims: map[string]Claims{}, PodLabels: r.PodLabels}
	for id, claims := range r.Claims {
		within.Claims[id] = maps.Clone(claims)
		maps.DeleteFunc(within.Claims[id], func(key string, _ Claim) bool { _, claimed := other.Claims[id][key]; return !claimed })
	}
	return within
}

func removeTagRecord(node *v1.Node) {
	delete(node.Annotations, TagRecordAnnotation)
	delete(node.Labels, TagSealLabel)
}
