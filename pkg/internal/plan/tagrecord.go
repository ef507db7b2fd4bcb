package plan

import (
	"encoding/json"

	v1 "k8s.io/api/core/v1"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
)

// TagRecordAnnotation holds the tags that the tagger wrote. It is stored data,
// and docs/ownership.md specifies it.
//
// It needs no seal. It is believed only for configured keys on the Node's own
// resources, and those follow the kubelet's labels anyway.
const TagRecordAnnotation = policy.Namespace + "tagger-record"

const tagRecordVersion = 1

// TagRecord holds the value of each tag that the tagger wrote, by resource ID
// and key.
type TagRecord map[string]map[string]string

type storedTagRecord struct {
	Version int       `json:"version"`
	Tags    TagRecord `json:"tags"`
}

// ReadTagRecord returns the Node's record, which is empty if it is absent or
// unreadable. It reports false if a later release wrote it.
func ReadTagRecord(node *v1.Node) (TagRecord, bool) {
	var stored storedTagRecord
	err := json.Unmarshal([]byte(node.Annotations[TagRecordAnnotation]), &stored)
	if stored.Version > tagRecordVersion {
		return nil, false
	}
	if err != nil || stored.Tags == nil {
		return TagRecord{}, true
	}
	return stored.Tags, true
}

// On returns a copy of the Node that carries the record.
func (r TagRecord) On(node *v1.Node) *v1.Node {
	next := editable(node)
	delete(next.Annotations, TagRecordAnnotation)
	stored := storedTagRecord{Version: tagRecordVersion, Tags: TagRecord{}}
	for id, tags := range r {
		if len(tags) > 0 {
			stored.Tags[id] = tags
		}
	}
	if len(stored.Tags) > 0 {
		next.Annotations[TagRecordAnnotation] = mustMarshal(stored)
	}
	return next
}
