package policy

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// maxPatternBytes bounds the patterns of one like, which are compiled.
const maxPatternBytes = 4 << 10

var errNoValues = errors.New("has no values to compare the fact with")

// operatorSynonyms has what other tools call the operators.
var operatorSynonyms = map[string]Operator{
	"eq": In, "equals": In, "is": In, "values": In, "anyof": In, "oneof": In,
	"ne": NotIn, "not": NotIn, "nin": NotIn, "!in": NotIn, "notequals": NotIn, "except": NotIn,
	"glob": Like, "pattern": Like, "wildcard": Like,
	"gte": Min, "ge": Min, "atleast": Min, "minimum": Min, "lte": Max, "le": Max, "atmost": Max, "maximum": Max,
}

// readMatch reads a rule's match.
func readMatch(match value, s scope) []Condition {
	var conditions []Condition
	for name, v := range match.entries() {
		fact, err := s.parseFact(name)
		if !v.check(err) {
			continue
		}
		if fact.Kind != FactTag && strings.Contains(fact.Key, "|") || hasFilter(name) {
			v.warn(errors.New("a match has no filters, so the '|' and what follows are read as part of the tag's key"))
		}
		spec, before := s.spec(fact.Kind), len(*v.doc.found)
		own := readConditions(v, fact, spec)
		if len(*v.doc.found) == before {
			v.warn(contradiction(own, spec))
		}
		conditions = append(conditions, own...)
	}
	return conditions
}

// readConditions reads a mapping of operators, or a value or a list, which mean In.
func readConditions(v value, fact Fact, spec FactSpec) []Condition {
	if v.node.Kind != yaml.MappingNode {
		return []Condition{readCondition(v, Condition{Fact: fact, Operator: In}, spec)}
	}
	if len(v.node.Content) == 0 {
		v.check(errNoValues)
	}
	var conditions []Condition
	for name, operand := range v.members() {
		if operand.check(checkOperator(name)) {
			conditions = append(conditions, readCondition(operand, Condition{Fact: fact, Operator: Operator(name)}, spec))
		}
	}
	return conditions
}

func checkOperator(name string) error {
	var valid []string
	for _, operator := range Operators {
		valid = append(valid, string(operator))
	}
	if slices.Contains(valid, name) {
		return nil
	}
	if meant, known := operatorSynonyms[squeeze(name)]; known {
		return suggesting("operator", name, []string{string(meant)}, valid)
	}
	return unknownName("operator", name, valid)
}

func readCondition(v value, c Condition, spec FactSpec) Condition {
	switch c.Operator {
	case Exists:
		if v.node.ShortTag() == "!!null" {
			v.check(errors.New("expected true or false"))
		}
		if c.exists = v.boolean(); !spec.Optional && !spec.Keyed {
			v.warn(spec.alwaysExists())
		}
	case Min, Max:
		if c.bound, _ = parse(v, parseNumber); !spec.Number && !spec.Keyed {
			v.check(fmt.Errorf("%s is not a number; use in, notIn or like", spec.Kind))
		}
	case Like:
		if c.Values = readOperands(v, spec.matchPattern, spec.neverResembles); len(strings.Join(c.Values, " ")) > maxPatternBytes {
			v.check(fmt.Errorf("the patterns have more than %d bytes", maxPatternBytes))
		} else {
			var err error
			c.pattern, err = compileGlobs(c.Values...)
			v.check(err)
		}
	case In:
		c.Values = readOperands(v, spec.matchValue, spec.neverHas)
	case NotIn:
		c.Values = readOperands(v, spec.matchValue, spec.neverExcludes)
	}
	return c
}

func readOperands(list value, parser func(string) (string, error), doubt func(string) error) []string {
	var operands []string
	items := list.oneOrMore()
	for _, item := range items {
		if text, ok := parse(item, parser); ok {
			operands = append(operands, text)
			item.warn(doubt(text))
		}
	}
	if len(items) == 0 && list.node.Kind != yaml.MappingNode {
		list.check(errNoValues)
	}
	return operands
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

func (f FactSpec) matchPattern(pattern string) (string, error) {
	if f.Normalize != nil {
		pattern = f.Normalize(pattern)
	}
	if len(pattern) > maxPatternBytes {
		return "", fmt.Errorf("the pattern has more than %d bytes", maxPatternBytes)
	}
	return pattern, nil
}

// neverHas says why a condition with this value would not match as it was meant to.
func (f FactSpec) neverHas(value string) error {
	switch {
	case strings.ContainsAny(value, "*?"):
		return fmt.Errorf("%q is compared letter for letter, since only like has wildcards; write {like: [%[1]q]}", value)
	case f.Form != nil && !f.Form.MatchString(value):
		return f.misspelt(value)
	}
	return nil
}

// neverExcludes is neverHas for notIn. It gives other advice for a wildcard, because like
// would select the values that notIn was meant to exclude.
func (f FactSpec) neverExcludes(value string) error {
	if strings.ContainsAny(value, "*?") {
		return fmt.Errorf("%q is compared letter for letter, so it excludes nothing; list each value to exclude, or use like for those to include", value)
	}
	return f.neverHas(value)
}

var regexpSyntax = regexp.MustCompile(`^\^|\$$|\[.+\]|\(.+\|.+\)`)

// neverResembles is neverHas for a pattern.
func (f FactSpec) neverResembles(pattern string) error {
	glob, err := compileGlobs(pattern)
	switch {
	case err != nil:
		return err
	case regexpSyntax.MatchString(pattern):
		return fmt.Errorf("%q is not read as a regular expression; only * and ? are wildcards", pattern)
	case len(f.Values) > 0 && !f.MayGrow && !slices.ContainsFunc(f.Values, glob.MatchString):
		return fmt.Errorf("%q never matches, since %s is one of %s", pattern, f.Kind, strings.Join(f.Values, ", "))
	case !strings.ContainsAny(pattern, "*?"):
		return f.neverHas(pattern)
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

func (f FactSpec) alwaysExists() error {
	switch {
	case f.Number:
		return fmt.Errorf("%s always exists, and is 0 where there is none; write {min: 1} or {max: 0}", f.Kind)
	case f.IsBoolean():
		return fmt.Errorf("%s always exists; compare it with true or false", f.Kind)
	}
	return fmt.Errorf("%s always exists, so this is the same for every instance", f.Kind)
}

// contradiction returns an error if the conditions on one fact cannot all hold.
func contradiction(conditions []Condition, spec FactSpec) error {
	acceptsAll := func(value string) bool {
		return !slices.ContainsFunc(conditions, func(c Condition) bool { return !c.accepts(value) })
	}
	never := false
	for _, c := range conditions {
		switch c.Operator {
		case In:
			never = never || !slices.ContainsFunc(c.Values[:min(len(c.Values), maxProblems)], acceptsAll) && len(c.Values) <= maxProblems
		case NotIn:
			never = never || len(spec.Values) > 0 && !spec.MayGrow && !spec.Optional && !slices.ContainsFunc(spec.Values, acceptsAll)
		case Exists:
			never = never || !c.exists && slices.ContainsFunc(conditions, func(other Condition) bool { return !other.acceptsAbsence() })
		case Max:
			never = never || spec.Number && c.bound < 0 ||
				slices.ContainsFunc(conditions, func(other Condition) bool { return other.Operator == Min && other.bound > c.bound })
		case Like, Min:
		}
	}
	if never {
		return errors.New("no value meets all of these operators, so the rule never matches")
	}
	return nil
}
