package plan

import (
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	kubeletapis "k8s.io/kubelet/pkg/apis"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"
)

// The seal's value is DIGEST.WITNESS. The digest is a hash of the record's text. The
// witness is a hash of the guarded label keys (see isGuarded) that the labeler owns, so
// that it can work those out without the record. Otherwise a kubelet could keep a label
// for good, by erasing the record just before the label is revoked.
const (
	digestBytes  = 16
	witnessBytes = 8

	// Up to fullSearchKeys guarded keys, findWitnessed tries every subset.
	fullSearchKeys = 13
	maxGuesses     = 1 << fullSearchKeys
)

// isGuarded reports whether the key is restricted and is not one that a kubelet may set.
func isGuarded(key string) bool {
	return keys.TierOf(key, "") == keys.Restricted && !kubeletapis.IsKubeletLabel(key)
}

func guardedOf(keys sets.Set[string]) sets.Set[string] {
	guarded := keys.Clone()
	maps.DeleteFunc(guarded, func(key string, _ sets.Empty) bool { return !isGuarded(key) })
	return guarded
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

// narrowSeal brings the witness in line with the owned labels that the Node still
// has. It leaves the record and its digest as they are.
func narrowSeal(node *v1.Node, owned sets.Set[string]) {
	if seal, sealed := node.Labels[SealLabel]; sealed {
		sealDigest, _, _ := strings.Cut(seal, ".")
		node.Labels[SealLabel] = sealDigest + "." + witness(sets.List(guardedOf(owned.Intersection(sets.KeySet(node.Labels)))))
	}
}

// findWitnessed returns the subset of the candidates that has this witness. It
// starts from the likely subset, and tries those that differ from it in one key,
// then in two, and so on. A kubelet can neither add nor hide a guarded label, so it
// cannot spoil the search.
func findWitnessed(want string, candidates, likely sets.Set[string]) (sets.Set[string], bool) {
	keys, guesses := sets.List(candidates), 0
	chosen := make([]bool, len(keys))
	for i, key := range keys {
		chosen[i] = likely.Has(key)
	}
	var subset []string

	// search tries every way to flip that many of the keys at index from or later.
	var search func(from, flips int) bool
	search = func(from, flips int) bool {
		if flips == 0 {
			guesses, subset = guesses+1, subset[:0]
			for i, key := range keys {
				if chosen[i] {
					subset = append(subset, key)
				}
			}
			return witness(subset) == want
		}
		for i := from; i+flips <= len(keys) && guesses < maxGuesses; i++ {
			chosen[i] = !chosen[i]
			found := search(i+1, flips-1)
			if chosen[i] = !chosen[i]; found {
				return true
			}
		}
		return false
	}
	for flips := range len(keys) + 1 {
		if search(0, flips) {
			return sets.New(subset...), true
		}
	}
	return nil, false
}
