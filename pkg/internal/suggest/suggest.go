// Package suggest finds the name that someone meant to type.
package suggest

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"
)

// longestName bounds the cost of a comparison. A name's start is enough to go by.
const longestName = 200

// Nearest returns the candidate that is fewest edits from name, ignoring case.
func Nearest(name string, candidates []string) (best string, distance int) {
	name = strings.ToLower(name[:min(len(name), longestName)])
	distance = math.MaxInt
	for _, candidate := range candidates {
		if d := levenshtein.ComputeDistance(name, strings.ToLower(candidate)); d < distance {
			best, distance = candidate, d
		}
	}
	return best, distance
}

var wordMarks = strings.NewReplacer("-", "", "_", "", " ", "")

// Squeeze drops letter case and the marks between words.
func Squeeze(name string) string {
	return wordMarks.Replace(strings.ToLower(name[:min(len(name), longestName)]))
}

// maxSlip is the most edits that are still taken for a typo.
const maxSlip = 2

// LikelyMeant returns the valid name that name is a slip for, or else those that it is short for. A
// name that is merely the least different is left out, since it would do something else.
func LikelyMeant(name string, valid []string) (meant []string) {
	name = Squeeze(name)
	stem, fewest := strings.TrimSuffix(name, "s"), maxSlip+1
	var longer []string
	for _, candidate := range valid {
		c := Squeeze(candidate)
		// With another first letter (cpu and gpu), or with only three, a near miss is another word.
		mayBeSlip := c == name || len(name) > 3 && strings.HasPrefix(c, name[:1])
		if edits := levenshtein.ComputeDistance(c, name); mayBeSlip && edits < fewest {
			meant, fewest = []string{candidate}, edits
		}
		if len(stem) >= 3 && (strings.HasPrefix(c, stem) || strings.HasSuffix(c, stem)) {
			longer = append(longer, candidate)
		}
	}
	if meant == nil {
		return longer
	}
	return meant
}

// UnknownName suggests what was likely meant, or else lists the valid names.
func UnknownName(what, name string, valid []string) error {
	if len(valid) == 1 {
		return Offering(what, name, valid, valid)
	}
	return Offering(what, name, LikelyMeant(name, valid), valid)
}

// Offering returns the error for an unknown name. It offers the meant names, or else lists the valid ones.
func Offering(what, name string, meant, valid []string) error {
	if len(meant) == 0 {
		return fmt.Errorf("unknown %s %q (valid: %s)", what, name, strings.Join(valid, ", "))
	}
	quoted := make([]string, len(meant))
	for i := range meant {
		quoted[i] = strconv.Quote(meant[i])
	}
	return fmt.Errorf("unknown %s %q; did you mean %s?", what, name, strings.Join(quoted, " or "))
}
