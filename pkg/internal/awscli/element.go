package awscli

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/config"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/facts"
)

// element is a value in the AWS CLI's output, in either of its formats.
type element interface {
	facts.Decoder
	// children returns a list's items, or an object's fields. Any other value is
	// an error.
	children() (items []element, fields object, err error)
	// under returns an object that has the element as its only field.
	under(name string) element
}

// object has the fields that are not null, by their names in lower case.
type object map[string]element

func (o object) get(name string) element { return o[strings.ToLower(name)] }

// text returns "" for a field that is absent or holds no text.
func (o object) text(name string) (text string) {
	if field := o.get(name); field == nil || field.Decode(&text) != nil {
		return ""
	}
	return text
}

// only returns the object without the other fields.
func (o object) only(names ...string) object {
	kept := object{}
	for _, name := range names {
		if field := o.get(name); field != nil {
			kept[strings.ToLower(name)] = field
		}
	}
	return kept
}

func (o object) Decode(into any) error {
	for _, name := range slices.Sorted(maps.Keys(o)) {
		if err := o[name].under(name).Decode(into); err != nil {
			return err
		}
	}
	return nil
}

// eachDocument passes on each top-level value of a JSON or YAML file.
func eachDocument(r io.Reader, each func(element) error) error {
	data, err := readText(r)
	switch text := bytes.TrimSpace(data); {
	case err != nil:
		return err
	case len(text) == 0:
		return errors.New("it is empty")
	case text[0] == '{' || text[0] == '[':
		return eachJSONDocument(data, each)
	case len(text) > maxYAMLSize:
		return errYAMLTooLarge
	default:
		return eachYAMLDocument(data, each)
	}
}

type jsonElement json.RawMessage

func eachJSONDocument(data []byte, each func(element) error) error {
	if err := checkJSON(data, maxDumpValues); err != nil {
		return err
	}
	for decoder := json.NewDecoder(bytes.NewReader(data)); ; {
		var value jsonElement
		err := decoder.Decode(&value)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			return fmt.Errorf("line %d: %w", 1+bytes.Count(data[:min(int(syntax.Offset), len(data))], []byte("\n")), err)
		}
		if err != nil {
			return fmt.Errorf("the JSON is cut short: %w", err)
		}
		if err := each(value); err != nil {
			return err
		}
	}
}

// UnmarshalJSON keeps the input without a copy, so nesting costs no memory.
func (e *jsonElement) UnmarshalJSON(data []byte) error {
	*e = data
	return nil
}

func (e jsonElement) Decode(into any) error {
	err := json.Unmarshal(e, into)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("%s holds a JSON %s, which the AWS CLI does not write there", wrong.Field, wrong.Value)
	}
	return err
}

func (e jsonElement) under(name string) element {
	return jsonElement(fmt.Appendf(nil, "{%q:%s}", name, []byte(e)))
}

func (e jsonElement) children() (items []element, fields object, err error) {
	switch e[0] {
	case '[':
		var list []jsonElement
		err = json.Unmarshal(e, &list)
		for _, item := range list {
			items = append(items, item)
		}
	case '{':
		var raw map[string]jsonElement
		err, fields = json.Unmarshal(e, &raw), object{}
		for name, value := range raw {
			if string(value) != "null" {
				fields[strings.ToLower(name)] = value
			}
		}
	default:
		err = errNotADump
	}
	return items, fields, err
}

// yamlElement is decoded straight into structs, and not by way of JSON as Kubernetes' own decoder
// would do it. The AWS CLI writes a tag's value no or on without quotes, and that decoder would take
// it for a boolean.
type yamlElement struct{ *yaml.Node }

func eachYAMLDocument(data []byte, each func(element) error) error {
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var doc yaml.Node
		if err := decoder.Decode(&doc); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("%w; is it the output of aws ec2 describe-instances with --output json or yaml?", config.ExplainSyntaxError(data, err))
		}
		if doc.Content[0].ShortTag() == "!!null" {
			continue
		}
		if err := checkYAML(doc.Content[0], 0); err != nil {
			return err
		}
		lowerFieldNames(&doc)
		if err := each(yamlElement{doc.Content[0]}); err != nil {
			return err
		}
	}
}

// lowerFieldNames spells the names as the decoder expects them for structs that
// have no YAML tags, such as the SDK's.
func lowerFieldNames(node *yaml.Node) {
	for i, child := range node.Content {
		if node.Kind == yaml.MappingNode && i%2 == 0 {
			child.Value = strings.ToLower(child.Value)
		}
		// EKS gives tags as a mapping, whose keys are the user's.
		if isTags := i%2 == 1 && node.Content[i-1].Value == "tags" && child.Kind == yaml.MappingNode; !isTags {
			lowerFieldNames(child)
		}
	}
}

func (e yamlElement) Decode(into any) error {
	err := e.Node.Decode(into)
	if wrong, ok := errors.AsType[*yaml.TypeError](err); ok {
		return fmt.Errorf("%s; the AWS CLI does not write that there", wrong.Errors[0])
	}
	return err
}

func (e yamlElement) under(name string) element {
	return yamlElement{&yaml.Node{Kind: yaml.MappingNode, Content: []*yaml.Node{{Kind: yaml.ScalarNode, Value: name}, e.Node}}}
}

func (e yamlElement) children() (items []element, fields object, err error) {
	switch e.Kind {
	case yaml.SequenceNode:
		for _, item := range e.Content {
			items = append(items, yamlElement{item})
		}
	case yaml.MappingNode:
		fields = object{}
		for pair := range slices.Chunk(e.Content, 2) {
			if pair[1].ShortTag() != "!!null" {
				fields[pair[0].Value] = yamlElement{pair[1]}
			}
		}
	default:
		err = errNotADump
	}
	return items, fields, err
}
