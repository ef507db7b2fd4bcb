package rules

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"
)

// Template is text with ${fact} references.
type Template struct {
	// literals has one more element than references: they alternate.
	literals   []string
	references []reference
}

// reference is what stands between ${ and }.
type reference struct {
	fact    Fact
	filters []filter
}

func (s Scope) parseReference(text string) (reference, error) {
	text, filters := cutFilters(text)
	fact, err := s.ParseFact(text)
	if name, _, piped := strings.Cut(text, "|"); err != nil && piped {
		if _, err = s.ParseFact(name); err == nil {
			err = unknownFilter(text)
		}
	}
	return reference{fact: fact, filters: filters}, err
}

func (r reference) expand(lookup Lookup) (string, Presence) {
	value, presence := lookup(r.fact)
	for _, f := range r.filters {
		value, presence = f.apply(value, presence)
	}
	return value, presence
}

// ParseTemplate parses text whose references must lie in the scope.
func (s Scope) ParseTemplate(text string) (Template, error) {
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
		ref, err := s.parseReference(name)
		errs = append(errs, err)
		t.references, text = append(t.references, ref), after
	}
	if err := errors.Join(errs...); err != nil {
		return Template{}, err
	}
	return t, nil
}

// Expand fills in the references. The result is Absent if any of them is, and else
// Unread if any is.
func (t Template) Expand(lookup Lookup) (string, Presence) {
	if _, presence := t.Lacks(lookup); presence != Present {
		return "", presence
	}
	return t.fill(func(r reference) string {
		value, _ := r.expand(lookup)
		return value
	}), Present
}

// Lacks returns a fact that keeps the template from expanding, and its Presence. For
// a template that expands, it returns Present.
func (t Template) Lacks(lookup Lookup) (lacking Fact, presence Presence) {
	presence = Present
	for _, r := range t.references {
		switch _, p := r.expand(lookup); p {
		case Absent:
			return r.fact, Absent
		case Unread:
			lacking, presence = r.fact, Unread
		case Present:
		}
	}
	return lacking, presence
}

func (t Template) fill(valueOf func(reference) string) string {
	var b strings.Builder
	for i, literal := range t.literals {
		b.WriteString(literal)
		if i < len(t.references) {
			b.WriteString(valueOf(t.references[i]))
		}
	}
	return b.String()
}

// WithDefaults is like Sample, but fills in the default of each reference that has one.
func (t Template) WithDefaults() string {
	return t.fill(func(r reference) string {
		if value, presence := r.expand(func(Fact) (string, Presence) { return "", Absent }); presence == Present {
			return value
		}
		return "x"
	})
}

// StrayBar warns of a '|' in a tag's key, which is more likely a misspelt filter.
func (t Template) StrayBar() error {
	for _, r := range t.references {
		if err := unknownFilter(r.fact.Key); err != nil {
			return fmt.Errorf("%q is read as the tag's key: %w", r.fact.Key, err)
		}
	}
	return nil
}

// KeepsDomain reports whether key, an expansion of t, has the domain that t
// spells out. A fact with a slash in it would otherwise choose the domain.
func (t Template) KeepsDomain(key string) bool {
	return strings.Count(key, "/") == strings.Count(t.literals[0], "/")
}

// Facts returns the facts that the template refers to.
func (t Template) Facts() []Fact {
	facts := make([]Fact, len(t.references))
	for i, r := range t.references {
		facts[i] = r.fact
	}
	return facts
}

// String returns the template as it could be written.
func (t Template) String() string {
	return t.fill(func(r reference) string {
		text := "${" + r.fact.String()
		for _, f := range r.filters {
			text += "|" + strings.TrimSuffix(string(f.name)+":"+f.text, ":")
		}
		return text + "}"
	})
}

// Sample is the shortest plausible expansion, for checking the literal parts.
func (t Template) Sample() string { return strings.Join(t.literals, "x") }

// CouldYieldKey reports whether some facts would expand t to the key.
func (t Template) CouldYieldKey(key string) bool {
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

// ParseKeyTemplate parses the key of a rule's label or taint.
func (s Scope) ParseKeyTemplate(text string) (Template, error) {
	t, err := s.ParseTemplate(text)
	if err != nil {
		return Template{}, err
	}
	if !t.KeepsDomain(t.Sample()) {
		return Template{}, errors.New("the domain of a key must be literal; put ${...} after the '/'")
	}
	if err := keys.CheckKey(t.Sample()); err != nil {
		return Template{}, fmt.Errorf("invalid key %q: %w", text, err)
	}
	return t, nil
}

// ParseValueTemplate parses the value of a rule's label or taint.
func (s Scope) ParseValueTemplate(text string) (Template, error) {
	t, err := s.ParseTemplate(text)
	if err != nil {
		return Template{}, err
	}
	if strings.Contains(text, "$${") {
		return Template{}, fmt.Errorf("invalid value %q: $${ is Flux's escape for ${; run the file through flux envsubst first, or write ${", text)
	}
	if err := keys.CheckValue(t.Sample()); err != nil {
		return Template{}, fmt.Errorf("invalid value %q: %w", text, err)
	}
	return t, nil
}

// Pattern matches each key that the template can give. It goes by the values that a changing fact can
// have, so that while such a fact is unread, the other keys of the same domain are still followed.
func (t Template) Pattern(changing map[FactKind]FactSpec) *regexp.Regexp {
	quoted := Template{references: t.references}
	for _, literal := range t.literals {
		quoted.literals = append(quoted.literals, regexp.QuoteMeta(literal))
	}
	return regexp.MustCompile("^" + quoted.fill(func(r reference) string {
		spec, changes := changing[r.fact.Kind]
		if !changes {
			return "[^/]*"
		}
		choices := slices.Clone(spec.Values)
		if spec.Form != nil {
			choices = append(choices, strings.Trim(spec.Form.String(), "^$"))
		}
		if text, presence := r.expand(func(Fact) (string, Presence) { return "", Absent }); presence == Present {
			choices = append(choices, regexp.QuoteMeta(text))
		}
		return "(?:" + strings.Join(choices, "|") + ")"
	}) + "$")
}

// Literal returns a template that refers to no fact.
func Literal(text string) Template {
	return Template{literals: []string{text}}
}

// Reference returns a template that is just the value of a fact.
func Reference(fact Fact) Template {
	return Template{literals: []string{"", ""}, references: []reference{{fact: fact}}}
}

// LiteralText returns the template without its references.
func (t Template) LiteralText() string { return strings.Join(t.literals, "") }
