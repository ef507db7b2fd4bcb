package policy

import (
	"fmt"
	"math"
	"strings"

	"github.com/agnivade/levenshtein"
)

// nearest returns the candidate that is fewest edits from name, ignoring case.
func nearest(name string, candidates []string) (best string, distance int) {
	// The cost grows with the name, and its start is enough to go by.
	name = strings.ToLower(name[:min(len(name), 200)])
	distance = math.MaxInt
	for _, candidate := range candidates {
		if d := levenshtein.ComputeDistance(name, strings.ToLower(candidate)); d < distance {
			best, distance = candidate, d
		}
	}
	return best, distance
}

// unknownName suggests the nearest valid name, and lists all if none is close.
func unknownName(what, name string, valid []string) error {
	best, distance := nearest(name, valid)
	if distance > len(best)/2 && len(valid) > 1 {
		return fmt.Errorf("unknown %s %q; did you mean %q? (valid: %s)", what, name, best, strings.Join(valid, ", "))
	}
	return fmt.Errorf("unknown %s %q; did you mean %q?", what, name, best)
}
