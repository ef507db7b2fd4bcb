// Package suggest finds the name that someone meant to type.
package suggest

import (
	"fmt"
	"math"
	"slices"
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

// LikelyMeant returns the valid names that name is a slip for, or is short for. A name
// that is merely the least different is left out, since it would do something else.
func LikelyMeant(name string, valid []string) []string {
	name = Squeeze(name)
	stem := strings.TrimSuffix(name, "s")
	letters := func(text string) string { return string(slices.Sorted(slices.Values([]rune(text)))) }
	// A name of the same length is a different word, and no typo, if its first letter
	// differs (cpu and gpu) or if it has only three letters.
	sameWord := func(c string) bool {
		return name != "" && len(c) > 2 && (len(c) != len(name) || c[0] == name[0] && len(c) > 3)
	}
	for _, resembles := range []func(candidate string) bool{
		func(c string) bool { return c == name },
		func(c string) bool { return len(stem) >= 3 && strings.HasPrefix(c, stem) },
		func(c string) bool { return sameWord(c) && levenshtein.ComputeDistance(c, name) == 1 },
		func(c string) bool {
			return levenshtein.ComputeDistance(c, name) == 2 && (sameWord(c) && len(name) > 6 || letters(c) == letters(name))
		},
		func(c string) bool { return len(stem) >= 3 && strings.HasSuffix(c, stem) },
	} {
		if meant := slices.DeleteFunc(slices.Clone(valid), func(c string) bool { return !resembles(Squeeze(c)) }); len(meant) > 0 {
			return meant
		}
	}
	return nil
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
