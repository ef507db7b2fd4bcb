package awscli

import (
	"fmt"
	"io"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// These are the limits on a file for plan -f. Between them they bound the memory that any file takes.
// The JSON of 5,000 full-size instances reaches about half of MaxDumpSize and a third of maxDumpDepth.
const (
	MaxDumpSize  = 512 << 20
	maxDumpDepth = 32
	// maxDumpValues is for JSON that is far denser than what the AWS CLI and kubectl write.
	maxDumpValues = 16_000_000
	// maxObjectValues is for one Kubernetes object, whose every value may become a large struct.
	maxObjectValues = 100_000
	// maxThings bounds the instances, pods and other objects of all files together.
	maxThings = 250_000
	// YAML is half as long as JSON, but takes many times its size in memory.
	maxYAMLSize = 16 << 20
	// The YAML decoder compares each field of an object with every other.
	maxDumpFields = 1000
)

var (
	// ErrTooLarge is for a file of more than MaxDumpSize bytes.
	ErrTooLarge      = fmt.Errorf("it is larger than the limit of %d MiB; narrow it with --filters, or split it", MaxDumpSize>>20)
	errYAMLTooLarge  = fmt.Errorf("it is larger than the limit of %d MiB for YAML; save it with --output json", maxYAMLSize>>20)
	errTooDeep       = fmt.Errorf("it is nested deeper than the limit of %d levels, which the AWS CLI never writes", maxDumpDepth)
	errTooManyThings = fmt.Errorf("the files have more than the limit of %d instances, pods and other objects", maxThings)
)

// readText returns a file as UTF-8. Windows PowerShell's > writes UTF-16.
func readText(r io.Reader) ([]byte, error) {
	limited := &io.LimitedReader{R: r, N: MaxDumpSize + 1}
	text, err := io.ReadAll(transform.NewReader(limited, unicode.BOMOverride(transform.Nop)))
	if limited.N == 0 {
		return nil, ErrTooLarge
	}
	return text, err
}

// checkJSON refuses what is past a limit before any of it is decoded.
func checkJSON(data []byte, maxValues int) error {
	depth, values, quoted := 0, 0, false
	for i := 0; i < len(data); i++ {
		switch c := data[i]; {
		case c == '"':
			quoted = !quoted
		case quoted && c == '\\':
			i++
		case quoted:
		case c == ',':
			values++
		case c == ']' || c == '}':
			depth--
		case c == '[' || c == '{':
			depth, values = depth+1, values+1
		}
		if depth > maxDumpDepth {
			return errTooDeep
		}
		if values > maxValues {
			return fmt.Errorf("it has more than the limit of %d values", maxValues)
		}
	}
	return nil
}

func checkYAML(node *yaml.Node, depth int) error {
	switch {
	case depth > maxDumpDepth:
		return errTooDeep
	case node.Kind == yaml.AliasNode:
		return fmt.Errorf("line %d: YAML aliases are not supported", node.Line)
	case node.Kind == yaml.MappingNode && len(node.Content) > 2*maxDumpFields:
		return fmt.Errorf("line %d: an object has more than the limit of %d fields", node.Line, maxDumpFields)
	}
	for _, child := range node.Content {
		if err := checkYAML(child, depth+1); err != nil {
			return err
		}
	}
	return nil
}
