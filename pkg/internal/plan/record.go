package plan

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	kubeletapis "k8s.io/kubelet/pkg/apis"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
)

// The record says what the labeler set on a Node. It is stored data, and
// docs/ownership.md specifies it.
//
// A kubelet can rewrite the annotation but not the seal label, so the seal
// holds the annotation's digest. That digest covers the raw text and is the
// same in every version: an old release must be able to tell a newer record
// from a kubelet that only claims to have one.
const (
	RecordAnnotation = policy.Namespace + "record"
	SealLabel        = policy.SealDomain + "/record"

	recordVersion = 1

	digestBytes  = 16
	witnessBytes = 8
	// maxWitnessKeys bounds the search in recoverGuarded to 4,096 subsets.
	maxWitnessKeys = 12
)

// storedRecord is the annotation's JSON.
type storedRecord struct {
	Version int                `json:"version"`
	Labels  []string           `json:"labels,omitempty"`
	Taints  map[taintID]string `json:"taints,omitempty"`
	Passed  []taintID          `json:"passed,omitempty"`
}

type record struct {
	// labels are the keys it set outside its own namespace.
	labels sets.Set[string]
	// taints are those it added, with their values: one that has another value
	// now belongs to whoever changed it.
	taints map[taintID]string
	// passed are planned taints that it must not add: they were already there,
	// someone removed them, or they came too late.
	passed sets.Set[taintID]
}

func newRecord() record {
	return record{labels: sets.New[string](), taints: map[taintID]string{}, passed: sets.New[taintID]()}
}

// RecordState says how far a Node's record can be believed.
type RecordState string

const (
	// RecordIntact means that it is absent, sealed, or claims only ordinary
	// labels, as the webhook's does.
	RecordIntact RecordState = "intact"
	// RecordTampered means that it does not match its seal.
	RecordTampered RecordState = "tampered"
	// RecordNewer means that a later release wrote and sealed it.
	RecordNewer RecordState = "newer"
)

func readRecord(p *policy.Policy, node *v1.Node) (record, RecordState) {
	text, recorded := node.Annotations[RecordAnnotation]
	seal, sealed := node.Labels[SealLabel]
	r := newRecord()
	if !recorded && !sealed {
		return r, RecordIntact
	}

	sealDigest, sealWitness, _ := strings.Cut(seal, ".")
	trusted := sealed && sealDigest == digest(text, digestBytes)
	// A newer record may give other types to the rest, but Version is still read.
	var stored storedRecord
	readable := json.Unmarshal([]byte(text), &stored) == nil && stored.Version == recordVersion
	if trusted && stored.Version > recordVersion {
		return r, RecordNewer
	}
	if trusted && readable {
		r.labels.Insert(stored.Labels...)
		r.passed.Insert(stored.Passed...)
		maps.Copy(r.taints, stored.Taints)
		return r, RecordIntact
	}

	// Believe it only for labels that the kubelet could remove by itself, and
	// that the labeler could have set.
	onlyOrdinary := len(stored.Taints)+len(stored.Passed) == 0
	for _, key := range stored.Labels {
		switch {
		case policy.TierOf(key, "") != policy.Ordinary:
			onlyOrdinary = false
		case p.AutoscalerTags || p.Grants(key):
			r.labels.Insert(key)
		}
	}
	if !sealed && readable && onlyOrdinary {
		return r, RecordIntact
	}

	// Restricted labels must stay revocable. If the seal cannot tell which were
	// the labeler's, all that the policy grants are taken to be.
	guarded, recovered := recoverGuarded(node, sealWitness)
	r.labels.Insert(guarded...)
	for key, value := range node.Labels {
		if policy.TierOf(key, value) == policy.Restricted && p.Grants(key) && (!recovered || !isGuarded(key)) {
			r.labels.Insert(key)
		}
	}
	return r, RecordTampered
}

// write stores the record on the Node, whose maps are the caller's own copies.
// A Node on which nothing is owned carries no record.
func (r record) write(node *v1.Node, seal bool) {
	delete(node.Annotations, RecordAnnotation)
	delete(node.Labels, SealLabel)
	if r.labels.Len()+len(r.taints)+r.passed.Len() == 0 {
		return
	}
	stored := storedRecord{Version: recordVersion, Labels: sets.List(r.labels), Taints: r.taints, Passed: sets.List(r.passed)}
	text := mustMarshal(stored)
	node.Annotations[RecordAnnotation] = text
	if seal {
		guarded := slices.DeleteFunc(stored.Labels, func(key string) bool { return !isGuarded(key) })
		node.Labels[SealLabel] = digest(text, digestBytes) + "." + witness(guarded)
	}
}

// isGuarded reports whether the key is restricted and out of a kubelet's reach.
func isGuarded(key string) bool {
	return policy.TierOf(key, "") == policy.Restricted && !kubeletapis.IsKubeletLabel(key)
}

// witness is the second half of the seal: a digest of the owned guarded keys.
func witness(sortedKeys []string) string {
	return digest(strings.Join(sortedKeys, ","), witnessBytes)
}

// recoverGuarded finds which of the Node's guarded labels the witness covers.
// Without this, a kubelet could keep a label for good by erasing the record
// just before the label's grant is withdrawn. It cannot hide or add a guarded
// label, so it cannot spoil the search.
func recoverGuarded(node *v1.Node, want string) ([]string, bool) {
	keys := slices.DeleteFunc(slices.Sorted(maps.Keys(node.Labels)), func(key string) bool { return !isGuarded(key) })
	if want == "" || len(keys) > maxWitnessKeys {
		return nil, false
	}
	for mask := range 1 << len(keys) {
		var subset []string
		for i, key := range keys {
			if mask&(1<<i) != 0 {
				subset = append(subset, key)
			}
		}
		if witness(subset) == want {
			return subset, true
		}
	}
	return nil, false
}

func digest(text string, size int) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:size])
}

func mustMarshal[T storedRecord | storedTagRecord](stored T) string {
	data, err := json.Marshal(stored)
	if err != nil {
		panic(err) // Both types hold only strings and numbers.
	}
	return string(data)
}
