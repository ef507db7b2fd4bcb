package policy

import (
	"errors"
	"fmt"
	"strings"
)

// Template is text with ${fact} references.
type Template struct {
	// literals has one more element than references: they alternate.
	literals   []string
	references []Fact
}

// parseTemplate parses text whose references must lie in the scope.
func (s scope) parseTemplate(text string) (Template, error) {
	var t Template
	var errs []error
	for {
		literal, rest, found := strings.Cut(text, "${")
		t.literals = append(t.literals, literal)
		if !found {
			break
		}
		name, after, closed := strings.Cut(rest, "}")
		if !closed || strings.Contains(name, "${") {
			errs = append(errs, fmt.Errorf("unclosed ${ at %q; end it with }", "${"+rest))
			break
		}
		fact, err := s.parseFact(name)
		errs = append(errs, err)
		t.references, text = append(t.references, fact), after
	}
	if err := errors.Join(errs...); err != nil {
		return Template{}, err
	}
	return t, nil
}

// Expand fills in the references. It reports false if a fact is absent.
func (t Template) Expand(lookup func(Fact) (string, bool)) (string, bool) {
	var b strings.Builder
	for i, literal := range t.literals {
		b.WriteString(literal)
		if i < len(t.references) {
			value, ok := lookup(t.references[i])
			if !ok {
				return "", false
			}
			b.WriteString(value)
		}
	}
	return b.String(), true
}

// KeepsDomain reports whether key, an expansion of t, has the domain that t
// spells out. A fact with a slash in it would otherwise choose the domain.
func (t Template) KeepsDomain(key string) bool {
	return strings.Count(key, "/") == strings.Count(t.literals[0], "/")
}

// Facts returns the facts that the template refers to.
func (t Template) Facts() []Fact { return t.references }

// sample is the shortest plausible expansion, for checking the literal parts.
func (t Template) sample() string { return strings.Join(t.literals, "x") }

// couldYieldKey reports whether some facts would expand t to the key.
func (t Template) couldYieldKey(key string) bool {
	if len(t.references) == 0 {
		return key == t.literals[0]
	}
	rest, ok := strings.CutPrefix(key, t.literals[0])
	if !ok || !t.KeepsDomain(key) {
		return false
	}
	last := len(t.literals) - 1
	for _, literal := range t.literals[1:last] {
		if _, rest, ok = strings.Cut(rest, literal); !ok {
			return false
		}
	}
	return strings.HasSuffix(rest, t.literals[last])
}

// parseKeyTemplate parses the key of a rule's label or taint.
func (s scope) parseKeyTemplate(text string) (Template, error) {
	t, err := s.parseTemplate(text)
	if err != nil {
		return Template{}, err
	}
	if !t.KeepsDomain(t.sample()) {
		return Template{}, errors.New("the domain of a key must be literal; put ${...} after the '/'")
	}
	if err := CheckKey(t.sample()); err != nil {
		return Template{}, fmt.Errorf("invalid key %q: %w", text, err)
	}
	return t, nil
}

// parseValueTemplate parses the value of a rule's label or taint.
func (s scope) parseValueTemplate(text string) (Template, error) {
	t, err := s.parseTemplate(text)
	if err != nil {
		return Template{}, err
	}
	if err := CheckValue(t.sample()); err != nil {
		return Template{}, fmt.Errorf("invalid value %q: %w", text, err)
	}
	return t, nil
}
