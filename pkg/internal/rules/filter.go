package rules

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/suggest"
)

type filterName string

const (
	filterLower    filterName = "lower"
	filterSanitize filterName = "sanitize"
	filterDefault  filterName = "default"
)

// filter is one step that a fact's value takes inside ${...}.
type filter struct {
	name filterName
	// text is the value that filterDefault gives.
	text string
}

func parseFilter(text string) (filter, bool) {
	name, argument, hasArgument := strings.Cut(text, ":")
	f := filter{name: filterName(strings.TrimSpace(name)), text: strings.TrimSpace(argument)}
	if hasArgument {
		return f, f.name == filterDefault
	}
	return f, f.name == filterLower || f.name == filterSanitize
}

// cutFilters takes the filters off the end of a reference. Any other '|' stays,
// because a tag's key may hold one.
func cutFilters(text string) (fact string, filters []filter) {
	for {
		i := strings.LastIndex(text, "|")
		f, isFilter := parseFilter(text[i+1:])
		if i < 0 || !isFilter || strings.TrimSpace(text[:i]) == string(FactTag)+":" {
			slices.Reverse(filters)
			return text, filters
		}
		text, filters = text[:i], append(filters, f)
	}
}

// HasFilter reports whether the text ends in a filter.
func HasFilter(text string) bool {
	_, filters := cutFilters(text)
	return len(filters) > 0
}

// unknownFilter is for what is left of a reference after cutFilters. It returns nil
// if that has no '|'.
func unknownFilter(text string) error {
	i := strings.LastIndex(text, "|")
	if i < 0 {
		return nil
	}
	typed := strings.TrimSpace(text[i+1:])
	name, argument, _ := strings.Cut(strings.Replace(typed, "=", ":", 1), ":")
	if name = strings.TrimPrefix(strings.ToLower(name), "to"); name == "lowercase" {
		name = string(filterLower)
	}
	meant := suggest.LikelyMeant(name, []string{string(filterLower), string(filterSanitize), string(filterDefault)})
	if slices.Equal(meant, []string{string(filterDefault)}) {
		meant[0] += ":" + cmp.Or(argument, "TEXT")
	}
	return suggest.Offering("filter", typed, meant, []string{string(filterLower), string(filterSanitize), string(filterDefault) + ":TEXT"})
}

// apply leaves an unread fact unread, so that a default never stands in for one.
func (f filter) apply(value string, presence Presence) (string, Presence) {
	switch {
	case f.name == filterDefault && presence == Absent:
		return f.text, Present
	case f.name == filterLower:
		return strings.ToLower(value), presence
	case f.name == filterSanitize:
		return Sanitize(value), presence
	default:
		return value, presence
	}
}

var invalidRun = regexp.MustCompile(`[^A-Za-z0-9._-]+`)

// Sanitize returns a valid label value, or the value itself if nothing of it
// can be kept. A value that is cut ends in a hash, to stay distinct.
func Sanitize(value string) string {
	if keys.CheckValue(value) == nil {
		return value
	}
	clean := strings.Trim(invalidRun.ReplaceAllString(value, "-"), "._-")
	if clean == "" {
		return value
	}
	if len(clean) > validation.LabelValueMaxLength {
		sum := sha256.Sum256([]byte(value))
		suffix := fmt.Sprintf("-%x", sum[:4])
		clean = clean[:validation.LabelValueMaxLength-len(suffix)] + suffix
	}
	return clean
}
