package policy

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// FactKind is the name of a property of an instance or, for instance tags, of
// its Node.
type FactKind string

// These facts take a key, as in tag:Team. All others are described by a FactSpec.
const (
	FactTag        FactKind = "tag"
	FactLabel      FactKind = "label"
	FactAnnotation FactKind = "annotation"
)

// FactSpec describes a fact that AWS supplies. The package facts has the list.
type FactSpec struct {
	Kind FactKind
	// Form, if set, matches every value that the fact can have, such as Example.
	Form    *regexp.Regexp
	Example string
	// Values lists what the fact can be, if there are only a few choices.
	Values []string
	// MayGrow is set if AWS can add to Values. Only a near miss of one of them
	// then counts as a mistake.
	MayGrow bool
	// Normalize, if set, gives the usual spelling of a value.
	Normalize func(string) string
}

// matchValue checks a value that a condition compares the fact with, since a
// misspelt one would just never match.
func (f FactSpec) matchValue(value string) (string, error) {
	if f.Normalize != nil {
		value = f.Normalize(value)
	}
	if len(f.Values) == 0 || slices.Contains(f.Values, value) {
		return value, nil
	}
	if _, distance := nearest(value, f.Values); f.MayGrow && distance > 2 {
		return value, nil
	}
	return "", unknownName(string(f.Kind), value, f.Values)
}

// neverHas says why a condition with this value would not match as it was meant to.
func (f FactSpec) neverHas(value string) error {
	switch {
	case strings.ContainsAny(value, "*?"):
		return fmt.Errorf("%q is compared letter for letter, since a match has no wildcards; list each value", value)
	case f.Form != nil && !f.Form.MatchString(value):
		return fmt.Errorf("%q never matches, since %s is always spelt like %q", value, f.Kind, f.Example)
	}
	return nil
}

// Fact is a reference such as zone or tag:Team. Only tags, labels and
// annotations have a Key.
type Fact struct {
	Kind FactKind
	Key  string
}

func (f Fact) String() string {
	if f.Key == "" {
		return string(f.Kind)
	}
	return string(f.Kind) + ":" + f.Key
}

// scope says which facts are at hand where a template or a condition is used.
type scope struct {
	facts []FactSpec
	// node adds the Node's labels and annotations. A kubelet can edit those, so
	// they must never decide a label.
	node bool
}

// spec returns the zero FactSpec for a fact that the scope does not list.
func (s scope) spec(kind FactKind) FactSpec {
	for _, spec := range s.facts {
		if spec.Kind == kind {
			return spec
		}
	}
	return FactSpec{}
}

func (s scope) parseFact(text string) (Fact, error) {
	name, key, keyed := strings.Cut(strings.TrimSpace(text), ":")
	fact := Fact{Kind: FactKind(name), Key: strings.TrimSpace(key)}
	switch {
	case !keyed && s.spec(fact.Kind).Kind != "":
		return fact, nil
	case !slices.Contains([]FactKind{FactTag, FactLabel, FactAnnotation}, fact.Kind):
		return Fact{}, unknownName("fact", text, s.factNames(fact.Key))
	case fact.Key == "":
		return Fact{}, fmt.Errorf("fact %q needs a key; write %s:KEY", text, name)
	case fact.Kind == FactTag:
		return fact, nil
	case !s.node:
		return Fact{}, fmt.Errorf("%s: exists only under instanceTags, because labels come from AWS alone; did you mean \"tag:%s\"?", name, fact.Key)
	}
	if err := CheckKey(fact.Key); err != nil {
		return Fact{}, fmt.Errorf("no %s can have the key %q: %w", name, fact.Key, err)
	}
	return fact, nil
}

// factNames lists the valid facts, with key filled in where one is needed.
func (s scope) factNames(key string) []string {
	var names []string
	for _, spec := range s.facts {
		names = append(names, string(spec.Kind))
	}
	if key == "" {
		key = "KEY"
	}
	names = append(names, string(FactTag)+":"+key)
	if s.node {
		names = append(names, string(FactLabel)+":"+key, string(FactAnnotation)+":"+key)
	}
	return names
}
