package rules

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Operator is the way in which a condition tests its fact.
type Operator string

// The operators are spelt as in the policy file.
const (
	In     Operator = "in"
	NotIn  Operator = "notIn"
	Like   Operator = "like"
	Exists Operator = "exists"
	Min    Operator = "min"
	Max    Operator = "max"
)

// Operators lists them all.
var Operators = []Operator{In, NotIn, Like, Exists, Min, Max}

// Condition is one test of one fact.
type Condition struct {
	Fact     Fact
	Operator Operator
	// Values are the operands of In, NotIn and Like.
	Values []string
	// Pattern is compiled from the Values of Like.
	Pattern *regexp.Regexp
	// Exists is the operand of the operator of that name, and Bound that of Min and Max.
	Exists bool
	Bound  float64
}

// Holds reports whether the condition is met. If its fact is unread, it is neither
// met nor failed, and decided is false.
func (c Condition) Holds(lookup Lookup) (holds, decided bool) {
	switch value, presence := lookup(c.Fact); presence {
	case Present:
		return c.Accepts(value), true
	case Absent:
		return c.AcceptsAbsence(), true
	default:
		return false, false
	}
}

// AcceptsAbsence reports whether the condition holds for an instance that lacks the fact.
func (c Condition) AcceptsAbsence() bool {
	return c.Operator == NotIn || c.Operator == Exists && !c.Exists
}

// Accepts reports whether the condition holds for this value of the fact.
func (c Condition) Accepts(value string) bool {
	switch c.Operator {
	case In:
		return slices.Contains(c.Values, value)
	case NotIn:
		return !slices.Contains(c.Values, value)
	case Like:
		return c.Pattern.MatchString(value)
	case Exists:
		return c.Exists
	default:
		number, err := ParseNumber(value)
		return err == nil && (c.Operator == Min && number >= c.Bound || c.Operator == Max && number <= c.Bound)
	}
}

// String says what the condition asks for.
func (c Condition) String() string {
	bound := strconv.FormatFloat(c.Bound, 'f', -1, 64)
	switch {
	case c.Operator == In:
		return fmt.Sprintf("%s must be one of %q", c.Fact, c.Values)
	case c.Operator == NotIn:
		return fmt.Sprintf("%s must be none of %q", c.Fact, c.Values)
	case c.Operator == Like:
		return fmt.Sprintf("%s must be like one of %q", c.Fact, c.Values)
	case c.Operator == Min:
		return fmt.Sprintf("%s must be at least %s", c.Fact, bound)
	case c.Operator == Max:
		return fmt.Sprintf("%s must be at most %s", c.Fact, bound)
	case c.Exists:
		return fmt.Sprintf("%s must exist", c.Fact)
	default:
		return fmt.Sprintf("%s must not exist", c.Fact)
	}
}

// ParseNumber parses the operand of Min or Max.
func ParseNumber(text string) (float64, error) {
	number, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	if err != nil || math.IsNaN(number) || math.IsInf(number, 0) {
		return 0, fmt.Errorf("expected a number with no unit, not %q", text)
	}
	return number, nil
}

// CompileGlobs returns an expression that matches what any of the patterns does.
// Unlike in path.Match, a * also covers '/', and '[' stands for itself.
func CompileGlobs(patterns ...string) (*regexp.Regexp, error) {
	wildcards := strings.NewReplacer(`\\`, `\\`, `\*`, `.*`, `\?`, `.`)
	expressions := make([]string, len(patterns))
	for i, pattern := range patterns {
		expressions[i] = wildcards.Replace(regexp.QuoteMeta(pattern))
	}
	return regexp.Compile(`^(?s:` + strings.Join(expressions, "|") + `)$`)
}
