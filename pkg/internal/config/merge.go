package config

import (
	"slices"

	"go.yaml.in/yaml/v3"
)

// Helm merges values as maps, which loses each value's spelling and line. So values files
// are merged here as syntax trees, by Helm's rules. A test compares the two.

// origins has the name of the file that each merged key and value came from.
type origins map[*yaml.Node]string

// withMergeKeysApplied returns the tree with each alias and each << replaced by what it stands
// for. The tree's size has been measured, aliases included.
func withMergeKeysApplied(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return withMergeKeysApplied(node.Alias)
	}
	flat := *node
	flat.Content = nil
	if node.Kind != yaml.MappingNode {
		for _, child := range node.Content {
			flat.Content = append(flat.Content, withMergeKeysApplied(child))
		}
		return &flat
	}
	// As in Helm, what comes later in the mapping wins, and of a list of merges the first.
	merged := map[string]bool{}
	for pair := range slices.Chunk(node.Content, 2) {
		key, child := withMergeKeysApplied(pair[0]), withMergeKeysApplied(pair[1])
		sources := []*yaml.Node{child}
		if child.Kind == yaml.SequenceNode {
			sources = child.Content
		}
		if key.ShortTag() != "!!merge" || slices.ContainsFunc(sources, isNoMapping) {
			if merged[key.Value] {
				dropKey(&flat, key.Value)
			}
			merged[key.Value], flat.Content = false, append(flat.Content, key, child)
			continue
		}
		for _, source := range slices.Backward(sources) {
			for entry := range slices.Chunk(source.Content, 2) {
				dropKey(&flat, entry[0].Value)
				merged[entry[0].Value], flat.Content = true, append(flat.Content, entry...)
			}
		}
	}
	return &flat
}

func isNoMapping(node *yaml.Node) bool { return node.Kind != yaml.MappingNode }

// indexOfKey returns the key's place in a mapping's Content, or -1.
func indexOfKey(mapping *yaml.Node, key string) int {
	for i := 0; mapping.Kind == yaml.MappingNode && i < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value == key {
			return i
		}
	}
	return -1
}

func dropKey(mapping *yaml.Node, key string) {
	if i := indexOfKey(mapping, key); i >= 0 {
		mapping.Content = slices.Delete(mapping.Content, i, i+2)
	}
}

// overlay merges a later file's mapping into an earlier one. Mappings merge key by key, and
// anything else replaces what was there.
func (o origins) overlay(base, later *yaml.Node, file string) {
	// A key that the later file repeats must stay repeated, so that it is reported.
	earlier := yaml.Node{Kind: yaml.MappingNode, Content: slices.Clone(base.Content)}
	for pair := range slices.Chunk(later.Content, 2) {
		key, child := pair[0], pair[1]
		if i := indexOfKey(&earlier, key.Value); i >= 0 {
			old := earlier.Content[i+1]
			dropKey(&earlier, key.Value)
			if old.Kind == yaml.MappingNode && child.Kind == yaml.MappingNode {
				o.overlay(old, child, file)
				continue
			}
			dropKey(base, key.Value)
		}
		o[key], o[child], base.Content = file, file, append(base.Content, key, child)
	}
}
