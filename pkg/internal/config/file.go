package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/rules"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/suggest"
)

const (
	fileAPIVersion = keys.Namespace + "v1alpha1"
	fileKind       = "NodeLabelerConfiguration"
	maxFileSize    = 1 << 20
)

var errEmptyFile = fmt.Errorf("the file is empty; it needs apiVersion: %s and kind: %s", fileAPIVersion, fileKind)

// source is a policy file, wherever it came from.
type source struct {
	name string
	data []byte
	// node, if set, is the policy inside a values file, and data is unused.
	node    *yaml.Node
	path    *field.Path
	origins origins
	// headless is set where apiVersion and kind may be left out, as in the chart.
	headless bool
}

// Shape is what a field of the policy file holds.
type Shape int

// The chart's schema is generated from these.
const (
	ShapeText Shape = iota
	ShapeList
	ShapeBool
	ShapeRules
	ShapeTextByKey
)

type fileField struct {
	shape Shape
	read  func(value)
}

func (p *draft) fileFields(facts []rules.FactSpec) map[string]fileField {
	return map[string]fileField{
		"apiVersion":            {ShapeText, func(v value) { expect(v, "apiVersion", fileAPIVersion) }},
		"kind":                  {ShapeText, func(v value) { expect(v, "kind", fileKind) }},
		"allowedPrefixes":       {ShapeList, func(v value) { p.Allowed = append(p.Allowed, parseList(v, keys.ParsePrefix)...) }},
		"deniedPrefixes":        {ShapeList, func(v value) { p.Denied = append(p.Denied, parseList(v, keys.ParsePrefix)...) }},
		"importTags":            {ShapeList, func(v value) { p.Imports = append(p.Imports, parseList(v, parseImport)...) }},
		"clusterAutoscalerTags": {ShapeBool, func(v value) { p.AutoscalerTags = v.boolean() || p.AutoscalerTags }},
		"autoscalingGroupTags":  {ShapeBool, func(v value) { p.GroupTags = v.boolean() || p.GroupTags }},
		"nodegroupTags":         {ShapeBool, func(v value) { p.NodegroupTags = v.boolean() || p.NodegroupTags }},
		"sanitizeValues":        {ShapeBool, func(v value) { p.SanitizeValues = v.boolean() || p.SanitizeValues }},
		"rules":                 {ShapeRules, func(v value) { p.addRules(v, rules.Scope{Facts: facts}) }},
		"instanceTags":          {ShapeTextByKey, func(v value) { p.addInstanceTags(v, rules.Scope{Facts: facts, FromNode: true}) }},
	}
}

// FileShapes returns the fields of the policy file.
func FileShapes() map[string]Shape {
	shapes := map[string]Shape{}
	for name, f := range new(draft).fileFields(nil) {
		shapes[name] = f.shape
	}
	return shapes
}

// addFile adds a policy file to p.
func (p *draft) addFile(found *Problems, file source, facts []rules.FactSpec) {
	if file.node == nil {
		var err error
		if file.node, err = parseYAML(file.data); err != nil {
			found.Add(file.name, err)
			return
		}
	}
	readers, required := map[string]func(value){}, []string{"apiVersion", "kind"}
	for name, f := range p.fileFields(facts) {
		readers[name] = f.read
	}
	if file.headless {
		required = nil
	}
	doc := &document{found: found, warnings: &p.warnings, origins: file.origins}
	value{doc: doc, file: file.name, node: file.node, path: file.path}.fields(readers, required...)
}

func (o *Options) readPolicy(path string) error {
	data, err := readFile(path)
	if err == nil {
		o.file = &source{name: path, data: data}
	}
	return err
}

func readFile(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, maxFileSize+1))
	if err != nil {
		return nil, err
	}
	if len(data) > maxFileSize {
		return nil, fmt.Errorf("%s is larger than 1 MiB", path)
	}
	return data, nil
}

// parseYAML returns the file's only document.
func parseYAML(data []byte) (*yaml.Node, error) {
	documents, err := parseDocuments(data)
	switch {
	case err != nil:
		return nil, err
	case len(documents) == 0:
		return nil, errEmptyFile
	case len(documents) > 1:
		return nil, fmt.Errorf("a second YAML document starts on line %d; the file holds one", documents[1].Line)
	}
	return documents[0].Content[0], nil
}

// parseDocuments leaves out the empty ones.
func parseDocuments(data []byte) (documents []*yaml.Node, err error) {
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	for {
		var doc yaml.Node
		err := decoder.Decode(&doc)
		switch {
		case errors.Is(err, io.EOF):
			_, err := measure(&yaml.Node{Content: documents}, map[*yaml.Node]extent{})
			return documents, err
		case err != nil:
			return nil, ExplainSyntaxError(data, err)
		case doc.Content[0].ShortTag() != "!!null":
			documents = append(documents, &doc)
		}
	}
}

func expect(v value, what, want string) {
	if got, ok := v.text(); ok && got != want {
		v.check(suggest.UnknownName(what, got, []string{want}))
	}
}
