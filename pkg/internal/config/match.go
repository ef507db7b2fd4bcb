package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/rules"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/suggest"
)

var errNoValues = errors.New("has no values to compare the fact with")

// operatorSynonyms has what other tools call the operators.
var operatorSynonyms = map[string]rules.Operator{
	"eq": rules.In, "equals": rules.In, "is": rules.In, "values": rules.In, "anyof": rules.In, "oneof": rules.In,
	"ne": rules.NotIn, "not": rules.NotIn, "nin": rules.NotIn, "!in": rules.NotIn, "notequals": rules.NotIn, "except": rules.NotIn,
	"glob": rules.Like, "pattern": rules.Like, "wildcard": rules.Like,
	"gte": rules.Min, "ge": rules.Min, "atleast": rules.Min, "minimum": rules.Min, "lte": rules.Max, "le": rules.Max, "atmost": rules.Max, "maximum": rules.Max,
}

// readMatch reads a rule's match.
func readMatch(match value, s rules.Scope) []rules.Condition {
	var conditions []rules.Condition
	for name, v := range match.entries() {
		fact, err := s.ParseFact(name)
		if !v.check(err) {
			continue
		}
		if fact.Kind != rules.FactTag && strings.Contains(fact.Key, "|") || rules.HasFilter(name) {
			v.warn(errors.New("a match has no filters, so the '|' and what follows are read as part of the tag's key"))
		}
		spec, before := s.Spec(fact.Kind), len(*v.doc.found)
		own := readConditions(v, fact, spec)
		if len(*v.doc.found) == before {
			v.warn(contradiction(own, spec))
		}
		conditions = append(conditions, own...)
	}
	return conditions
}

// readConditions reads a mapping of operators, or a value or a list, which mean In.
func readConditions(v value, fact rules.Fact, spec rules.FactSpec) []rules.Condition {
	if v.node.Kind != yaml.MappingNode {
		return []rules.Condition{readCondition(v, rules.Condition{Fact: fact, Operator: rules.In}, spec)}
	}
	if len(v.node.Content) == 0 {
		v.check(errNoValues)
	}
	var conditions []rules.Condition
	for name, operand := range v.members() {
		if operand.check(checkOperator(name)) {
			conditions = append(conditions, readCondition(operand, rules.Condition{Fact: fact, Operator: rules.Operator(name)}, spec))
		}
	}
	return conditions
}

func checkOperator(name string) error {
	var valid []string
	for _, operator := range rules.Operators {
		valid = append(valid, string(operator))
	}
	if slices.Contains(valid, name) {
		return nil
	}
	if meant, known := operatorSynonyms[suggest.Squeeze(name)]; known {
		return suggest.Offering("operator", name, []string{string(meant)}, valid)
	}
	return suggest.UnknownName("operator", name, valid)
}

func readCondition(v value, c rules.Condition, spec rules.FactSpec) rules.Condition {
	switch c.Operator {
	case rules.Exists:
		if v.node.ShortTag() == "!!null" {
			v.check(errors.New("expected true or false"))
		}
		if c.Exists = v.boolean(); !spec.Optional && !spec.Keyed {
			v.warn(spec.AlwaysExists())
		}
	case rules.Min, rules.Max:
		if c.Bound, _ = parse(v, rules.ParseNumber); !spec.Number && !spec.Keyed {
			v.check(fmt.Errorf("%s is not a number; use in, notIn or like", spec.Kind))
		}
	case rules.Like:
		if c.Values = readOperands(v, spec.MatchPattern, spec.NeverResembles); len(strings.Join(c.Values, " ")) > rules.MaxPatternBytes {
			v.check(fmt.Errorf("the patterns have more than %d bytes", rules.MaxPatternBytes))
		} else {
			var err error
			c.Pattern, err = rules.CompileGlobs(c.Values...)
			v.check(err)
		}
	case rules.In:
		c.Values = readOperands(v, spec.MatchValue, spec.NeverHas)
	case rules.NotIn:
		c.Values = readOperands(v, spec.MatchValue, spec.NeverExcludes)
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

// contradiction returns an error if the conditions on one fact cannot all hold.
func contradiction(conditions []rules.Condition, spec rules.FactSpec) error {
	acceptsAll := func(value string) bool {
		return !slices.ContainsFunc(conditions, func(c rules.Condition) bool { return !c.Accepts(value) })
	}
	never := false
	for _, c := range conditions {
		switch c.Operator {
		case rules.In:
			never = never || !slices.ContainsFunc(c.Values[:min(len(c.Values), maxProblems)], acceptsAll) && len(c.Values) <= maxProblems
		case rules.NotIn:
			never = never || len(spec.Values) > 0 && !spec.MayGrow && !spec.Optional && !slices.ContainsFunc(spec.Values, acceptsAll)
		case rules.Exists:
			never = never || !c.Exists && slices.ContainsFunc(conditions, func(other rules.Condition) bool { return !other.AcceptsAbsence() })
		case rules.Max:
			never = never || spec.Number && c.Bound < 0 ||
				slices.ContainsFunc(conditions, func(other rules.Condition) bool { return other.Operator == rules.Min && other.Bound > c.Bound })
		case rules.Like, rules.Min:
		}
	}
	if never {
		return errors.New("no value meets all of these operators, so the rule never matches")
	}
	return nil
}
