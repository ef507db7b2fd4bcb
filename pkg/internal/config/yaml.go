package config

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/suggest"
)

// These bound the work that aliases can multiply a small file into.
const (
	maxValues        = 200_000
	maxExpandedBytes = 64 << 20
)

// extent is the size of a part of a file, with its aliases expanded.
type extent struct{ values, bytes int }

// measure takes time in proportion to the file as it is written, and stops at the
// first part that is over a limit.
func measure(node *yaml.Node, anchors map[*yaml.Node]extent) (extent, error) {
	if node.Kind == yaml.AliasNode {
		size, complete := anchors[node.Alias]
		if !complete {
			return extent{}, fmt.Errorf("line %d: the alias *%s is inside its own anchor", node.Line, node.Value)
		}
		return size, nil
	}
	size := extent{values: len(node.Content), bytes: len(node.Value)}
	for _, child := range node.Content {
		part, err := measure(child, anchors)
		switch size.values, size.bytes = size.values+part.values, size.bytes+part.bytes; {
		case err != nil:
			return extent{}, err
		case size.values > maxValues:
			return extent{}, fmt.Errorf("the file expands to more than %d values", maxValues)
		case size.bytes > maxExpandedBytes:
			return extent{}, fmt.Errorf("with its aliases, the file expands to more than %d MiB", maxExpandedBytes>>20)
		}
	}
	if node.Anchor != "" {
		anchors[node] = size
	}
	return size, nil
}

// document is a YAML file being read.
//
// It is walked as a syntax tree, not decoded into structs: that keeps every
// scalar as it was typed (1.10, 010, no), and finds all problems in one pass.
type document struct {
	found, warnings *Problems
	// origins is set if the document was merged from several files.
	origins origins
}

// value is one place in a document. Its methods record a problem and return
// nothing when the place holds something else than they expect.
type value struct {
	doc  *document
	file string
	node *yaml.Node
	path *field.Path
}

func (v value) where() string {
	if v.path == nil {
		return fmt.Sprintf("%s:%d", v.file, v.node.Line)
	}
	return fmt.Sprintf("%s:%d: %s", v.file, v.node.Line, v.path)
}

// check records err, if there is one, and reports whether all is well.
func (v value) check(err error) bool {
	if err != nil && !v.doc.found.full() {
		v.doc.found.Add(v.where(), err)
	}
	return err == nil
}

func (v value) warn(err error) {
	if err != nil && !v.doc.warnings.full() {
		v.doc.warnings.Add(v.where(), err)
	}
}

func (v value) child(node *yaml.Node, path *field.Path) value {
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	return value{doc: v.doc, file: cmp.Or(v.doc.origins[node], v.file), node: node, path: path}
}

// is reports whether v is a list or mapping with content to read. An omitted
// one is empty, not wrong.
func (v value) is(kind yaml.Kind, expected string) bool {
	if v.node.ShortTag() == "!!null" || v.doc.found.full() {
		return false
	}
	return v.node.Kind == kind || v.check(errors.New("expected "+expected))
}

func (v value) text() (string, bool) {
	switch {
	case v.doc.found.full():
		return "", false
	case v.node.Kind != yaml.ScalarNode:
		return "", v.check(errors.New("expected a single value; put it in quotes if it starts with [ or {"))
	case v.node.Style&yaml.TaggedStyle != 0 && v.node.Tag != "!!str":
		return "", v.check(fmt.Errorf("YAML reads %s as a type; put the value in quotes", v.node.Tag))
	}
	return v.node.Value, true
}

func (v value) boolean() bool {
	switch strings.ToLower(v.node.Value) {
	case "true", "yes", "on", "1":
		return true
	case "false", "no", "off", "0":
		return false
	}
	if v.node.ShortTag() != "!!null" {
		v.check(fmt.Errorf("expected true or false, not %q", v.node.Value))
	}
	return false
}

func (v value) items() []value {
	if !v.is(yaml.SequenceNode, "a list") {
		return nil
	}
	items := make([]value, len(v.node.Content))
	for i, node := range v.node.Content {
		items[i] = v.child(node, v.path.Index(i))
	}
	return items
}

// oneOrMore reads a single value as a list of one.
func (v value) oneOrMore() []value {
	if v.node.Kind == yaml.ScalarNode && v.node.ShortTag() != "!!null" {
		return []value{v}
	}
	return v.items()
}

// entries yields a mapping whose keys the user chooses.
func (v value) entries() iter.Seq2[string, value] {
	return v.pairs(v.path.Key)
}

// members yields a mapping whose keys are names of fields.
func (v value) members() iter.Seq2[string, value] {
	return v.pairs(func(name string) *field.Path { return v.path.Child(name) })
}

// fields reads a mapping with fixed keys, calling the reader of each.
func (v value) fields(readers map[string]func(value), required ...string) {
	for name, child := range v.members() {
		required = slices.DeleteFunc(required, func(r string) bool { return r == name })
		if read, ok := readers[name]; ok {
			read(child)
		} else {
			child.check(suggest.UnknownName("field", name, slices.Sorted(maps.Keys(readers))))
		}
	}
	if v.node.Kind == yaml.MappingNode || v.node.ShortTag() == "!!null" {
		for _, name := range required {
			v.child(v.node, v.path.Child(name)).check(errors.New("is required"))
		}
	}
}

func (v value) pairs(pathOf func(string) *field.Path) iter.Seq2[string, value] {
	return func(yield func(string, value) bool) {
		if !v.is(yaml.MappingNode, "a mapping of KEY: VALUE") {
			return
		}
		lines := map[string]int{}
		for pair := range slices.Chunk(v.node.Content, 2) {
			key, ok := v.child(pair[0], v.path).text()
			if !ok {
				continue
			}
			place := v.child(pair[0], pathOf(key))
			if line, repeated := lines[key]; repeated {
				place.check(fmt.Errorf("is already set on line %d", line))
				continue
			}
			lines[key] = pair[0].Line
			if pair[0].ShortTag() == "!!merge" {
				place.check(errors.New("merge keys work only in a values file, and with mappings; use a plain alias, or a second rule"))
				continue
			}
			// Problems belong to the key's line, not to that of a block below it.
			child := v.child(pair[1], place.path)
			node := *child.node
			node.Line, child.node = pair[0].Line, &node
			if !yield(key, child) {
				return
			}
		}
	}
}

// parse reads v as text and parses that.
func parse[T any](v value, parser func(string) (T, error)) (parsed T, ok bool) {
	text, ok := v.text()
	if !ok {
		return parsed, false
	}
	parsed, err := parser(text)
	return parsed, v.check(err)
}

// parseList ignores spaces around entries and empty entries, as the flags do.
func parseList[T any](v value, parser func(string) (T, error)) []T {
	var list []T
	for _, item := range v.oneOrMore() {
		if text, ok := item.text(); ok && strings.TrimSpace(text) != "" {
			if parsed, err := parser(strings.TrimSpace(text)); item.check(err) {
				list = append(list, parsed)
			}
		}
	}
	return list
}
