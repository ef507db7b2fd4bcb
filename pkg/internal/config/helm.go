package config

import (
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Values is what Helm would make of some values files, before it adds the chart's defaults.
type Values struct{ root value }

// Data returns the values as maps, lists and scalars.
func (v *Values) Data() map[string]any {
	data, _ := asHelmReads(v.root.node).(map[string]any)
	return data
}

// Where names the file, the line and the place that these keys and indexes lead to.
func (v *Values) Where(steps []string) string {
	at := v.root
	for _, step := range steps {
		if i := indexOfKey(at.node, step); i >= 0 {
			at = at.child(at.node.Content[i+1], at.path.Child(step))
		} else if i, err := strconv.Atoi(step); err == nil && at.node.Kind == yaml.SequenceNode && i < len(at.node.Content) {
			at = at.child(at.node.Content[i], at.path.Index(i))
		}
	}
	if at.path == nil {
		return at.file
	}
	return at.where()
}

// olderBooleans are words in today's YAML, but not in the older one that Helm reads.
var olderBooleans = map[string]bool{"y": true, "yes": true, "on": true, "n": false, "no": false, "off": false}

// asHelmReads takes a tree that has no aliases.
func asHelmReads(node *yaml.Node) any {
	switch node.Kind {
	case yaml.MappingNode:
		entries := map[string]any{}
		for pair := range slices.Chunk(node.Content, 2) {
			entries[pair[0].Value] = asHelmReads(pair[1])
		}
		return entries
	case yaml.SequenceNode:
		items := make([]any, len(node.Content))
		for i, item := range node.Content {
			items[i] = asHelmReads(item)
		}
		return items
	}
	if boolean, isOne := olderBooleans[strings.ToLower(node.Value)]; isOne && node.Style == 0 {
		return boolean
	}
	var scalar any
	if node.ShortTag() == "!!timestamp" || node.Decode(&scalar) != nil {
		return node.Value
	}
	return scalar
}
