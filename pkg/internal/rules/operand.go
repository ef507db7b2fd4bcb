package rules

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/suggest"
)

// MaxPatternBytes bounds the patterns of one like, which are compiled.
const MaxPatternBytes = 4 << 10

// MatchValue checks a value that a condition compares the fact with, since a
// misspelt one would just never match.
func (f FactSpec) MatchValue(value string) (string, error) {
	if f.Normalize != nil {
		value = f.Normalize(value)
	}
	if len(f.Values) == 0 || slices.Contains(f.Values, value) {
		return value, nil
	}
	if _, distance := suggest.Nearest(value, f.Values); f.MayGrow && distance > 2 {
		return value, nil
	}
	return "", suggest.UnknownName(string(f.Kind), value, f.Values)
}

// MatchPattern is MatchValue for a pattern.
func (f FactSpec) MatchPattern(pattern string) (string, error) {
	if f.Normalize != nil {
		pattern = f.Normalize(pattern)
	}
	if len(pattern) > MaxPatternBytes {
		return "", fmt.Errorf("the pattern has more than %d bytes", MaxPatternBytes)
	}
	return pattern, nil
}

// NeverHas says why a condition with this value would not match as it was meant to.
func (f FactSpec) NeverHas(value string) error {
	switch {
	case strings.ContainsAny(value, "*?"):
		return fmt.Errorf("%q is compared letter for letter, since only like has wildcards; write {like: [%[1]q]}", value)
	case f.Form != nil && !f.Form.MatchString(value):
		return f.misspelt(value)
	}
	return nil
}

// NeverExcludes is NeverHas for notIn. It gives other advice for a wildcard, because like
// would select the values that notIn was meant to exclude.
func (f FactSpec) NeverExcludes(value string) error {
	if strings.ContainsAny(value, "*?") {
		return fmt.Errorf("%q is compared letter for letter, so it excludes nothing; list each value to exclude, or use like for those to include", value)
	}
	return f.NeverHas(value)
}

var regexpSyntax = regexp.MustCompile(`^\^|\$$|\[.+\]|\(.+\|.+\)`)

// NeverResembles is NeverHas for a pattern.
func (f FactSpec) NeverResembles(pattern string) error {
	glob, err := CompileGlobs(pattern)
	switch {
	case err != nil:
		return err
	case regexpSyntax.MatchString(pattern):
		return fmt.Errorf("%q is not read as a regular expression; only * and ? are wildcards", pattern)
	case len(f.Values) > 0 && !f.MayGrow && !slices.ContainsFunc(f.Values, glob.MatchString):
		return fmt.Errorf("%q never matches, since %s is one of %s", pattern, f.Kind, strings.Join(f.Values, ", "))
	case !strings.ContainsAny(pattern, "*?"):
		return f.NeverHas(pattern)
	case f.Form != nil && strings.ContainsFunc(pattern, func(r rune) bool { return r != '*' && r != '?' && !f.mayContain(r) }):
		return f.misspelt(pattern)
	}
	return nil
}

// mayContain reports whether a value of the fact can contain r. It tries r at each place
// in the fact's example.
func (f FactSpec) mayContain(r rune) bool {
	for i := range len(f.Example) + 1 {
		if f.Form.MatchString(f.Example[:i] + string(r) + f.Example[i:]) {
			return true
		}
	}
	return strings.ContainsRune(f.Example, r)
}

func (f FactSpec) misspelt(value string) error {
	return fmt.Errorf("%q never matches, since %s is always spelt like %q", value, f.Kind, f.Example)
}

// AlwaysExists says why it makes no sense to ask whether an instance has the fact.
func (f FactSpec) AlwaysExists() error {
	switch {
	case f.Number:
		return fmt.Errorf("%s always exists, and is 0 where there is none; write {min: 1} or {max: 0}", f.Kind)
	case f.IsBoolean():
		return fmt.Errorf("%s always exists; compare it with true or false", f.Kind)
	}
	return fmt.Errorf("%s always exists, so this is the same for every instance", f.Kind)
}
