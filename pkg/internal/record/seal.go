package record

import (
	"crypto/sha256"
	"encoding/hex"
	"iter"
	"maps"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
)

// The seal's value is DIGEST.WITNESS. The digest is a hash of the record's text, and is the same in
// every version, so that an old release can tell a newer record from a forged one. The
// witness is a hash of the guarded label keys (see keys.IsGuarded) that the labeler owns, so
// that it can work those out without the record. Otherwise a kubelet could keep a label
// for good, by erasing the record just before the label is revoked.
const (
	digestBytes  = 16
	witnessBytes = 8

	// Up to fullSearchKeys guarded keys, findWitnessed tries every subset.
	fullSearchKeys = 13
	maxGuesses     = 1 << fullSearchKeys
)

// IsSealed reports whether the Node has a seal.
func IsSealed(node *v1.Node) bool {
	_, sealed := node.Labels[SealLabel]
	return sealed
}

// MatchesSeal reports whether the Node has the record that its seal vouches for, or has neither.
func MatchesSeal(node *v1.Node) bool {
	text, recorded := node.Annotations[Annotation]
	if !IsSealed(node) {
		return !recorded
	}
	sealDigest, _, _ := strings.Cut(node.Labels[SealLabel], ".")
	return sealDigest == Digest(text)
}

func sealOf(recordDigest string, ownedLabels []string) keys.Value {
	return keys.ValueOf(recordDigest + "." + witness(sets.List(guardedOf(slices.Values(ownedLabels)))))
}

// Narrowed returns the Texts with only the witness brought in line with the Entries. That is how a
// label is revoked on a Node whose annotations cannot be written.
func (t Texts) Narrowed(all []Entry) Texts {
	if t.Seal == keys.Absent {
		return t
	}
	var owned []string
	for _, entry := range all {
		if entry.Kind == keys.Label && entry.Owner == Labeler && entry.Value != keys.Absent {
			owned = append(owned, entry.Key)
		}
	}
	sealDigest, _, _ := strings.Cut(t.Seal.Text(), ".")
	t.Seal = sealOf(sealDigest, owned)
	return t
}

// stillWitnessed returns the labels of a record, less those that a narrowed seal has revoked.
func stillWitnessed(node *v1.Node, listed []string) []string {
	guarded := guardedOf(slices.Values(listed))
	owned, found := findWitnessed(witnessOn(node), guarded, guarded)
	if !found {
		return listed
	}
	return slices.DeleteFunc(listed, func(key string) bool { return guarded.Has(key) && !owned.Has(key) })
}

// recoverRestricted returns the restricted labels that are the labeler's on a Node whose record is
// damaged, so that they can still be revoked. If the seal cannot tell which those are, it takes all
// that the policy grants.
func recoverRestricted(p *policy.Policy, node *v1.Node, wantedLabels []string) []string {
	if !IsSealed(node) {
		// The labeler seals every restricted label that it sets, so it has set none.
		return nil
	}
	likely := guardedOf(slices.Values(wantedLabels))
	witnessed, found := findWitnessed(witnessOn(node), likely.Union(guardedOf(maps.Keys(node.Labels))), likely)
	owned := witnessed.UnsortedList()
	for key, value := range node.Labels {
		sealTells := found && keys.IsGuarded(key)
		if !sealTells && keys.TierOf(key, value) == keys.Restricted && p.Grants(key) {
			owned = append(owned, key)
		}
	}
	return owned
}

func guardedOf(labelKeys iter.Seq[string]) sets.Set[string] {
	guarded := sets.New[string]()
	for key := range labelKeys {
		if keys.IsGuarded(key) {
			guarded.Insert(key)
		}
	}
	return guarded
}

func witnessOn(node *v1.Node) string {
	_, sealWitness, _ := strings.Cut(node.Labels[SealLabel], ".")
	return sealWitness
}

func witness(sortedKeys []string) string {
	return digest(strings.Join(sortedKeys, ","), witnessBytes)
}

// Digest returns the hash by which a seal vouches for the text of a record.
func Digest(text string) string {
	return digest(text, digestBytes)
}

func digest(text string, size int) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:size])
}

// findWitnessed returns the subset of the candidates that has this witness. It
// starts from the likely subset, and tries those that differ from it in one key,
// then in two, and so on. A kubelet can neither add nor hide a guarded label, so it
// cannot spoil the search.
func findWitnessed(want string, candidates, likely sets.Set[string]) (sets.Set[string], bool) {
	sorted, guesses := sets.List(candidates), 0
	chosen := make([]bool, len(sorted))
	for i, key := range sorted {
		chosen[i] = likely.Has(key)
	}
	var subset []string

	// search tries every way to flip that many of the keys at index from or later.
	var search func(from, flips int) bool
	search = func(from, flips int) bool {
		if flips == 0 {
			guesses, subset = guesses+1, subset[:0]
			for i, key := range sorted {
				if chosen[i] {
					subset = append(subset, key)
				}
			}
			return witness(subset) == want
		}
		for i := from; i+flips <= len(sorted) && guesses < maxGuesses; i++ {
			chosen[i] = !chosen[i]
			found := search(i+1, flips-1)
			chosen[i] = !chosen[i]
			if found {
				return true
			}
		}
		return false
	}
	for flips := range len(sorted) + 1 {
		if search(0, flips) {
			return sets.New(subset...), true
		}
	}
	return nil, false
}
