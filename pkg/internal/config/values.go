package config

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v3"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/suggest"
)

// The keys of the chart's values that hold the controllers' flags.
const (
	ValuesLabeler = "nodeLabeler"
	ValuesTagger  = "instanceTagger"
)

// ValuesKeys are the chart's top-level keys, by which a values file is recognized.
var ValuesKeys = []string{
	"admissionPolicy", "args", "clusterRoleName", "clusterRoleRules", "dnsPolicy", "env", "extraVolumeMounts", "extraVolumes", "hold", "hostNetworking",
	"image", "imagePullSecrets", ValuesTagger, "metrics", "mode", "nameOverride", "namespace", ValuesLabeler, "nodeSelector", "performance",
	"podAnnotations", "podLabels", "podSecurityContext", "preflight", "priorityClassName", "resources", "roleBindingName", "roleName",
	"securityContext", "serviceAccount", "serviceAccountName", "standalone", "tolerations", "webhook",
}

// ValuesKey returns where a flag is in the chart's values: node-labeler-dry-run is
// dryRun under nodeLabeler.
func ValuesKey(flag string) (section, key string) {
	if flag == policy.FlagConfig {
		return ValuesLabeler, "policy"
	}
	words := strings.Split(flag, "-")
	for i, word := range words {
		if word == "id" {
			words[i] = "ID"
		} else if i != 0 && i != 2 {
			words[i] = strings.ToUpper(word[:1]) + word[1:]
		}
	}
	return words[0] + words[1], strings.Join(words[2:], "")
}

// FileKind is what a file that holds a configuration turned out to be.
type FileKind string

// A policy without its apiVersion and kind is what the docs show, and the chart takes.
const (
	PolicyFile     FileKind = "policy file"
	HeadlessPolicy FileKind = "policy without apiVersion and kind"
	ValuesFile     FileKind = "values file"
)

// ReadAny takes the configuration in a file of any FileKind.
func (o *Options) ReadAny(path string) (FileKind, error) {
	if err := o.readPolicy(path); err != nil {
		return "", err
	}
	documents, err := parseDocuments(o.file.data)
	if err == nil && len(documents) == 0 {
		err = errors.New("the file is empty")
	}
	if err != nil {
		return "", fmt.Errorf("%s: %w", path, err)
	}
	root := withMergeKeysApplied(documents[0].Content[0])
	var keys []string
	for i := 0; root.Kind == yaml.MappingNode && i < len(root.Content); i += 2 {
		keys = append(keys, root.Content[i].Value)
	}
	switch {
	case slices.Contains(keys, "apiVersion") || slices.Contains(keys, "kind"):
		return PolicyFile, nil
	case len(nestedValues(root)) > 0, slices.ContainsFunc(keys, func(key string) bool {
		return nearSection(key) != "" || slices.Contains(ValuesKeys, key)
	}):
		return ValuesFile, o.ReadValues(path)
	}
	o.file.headless = true
	return HeadlessPolicy, nil
}

// nearSection returns the section that a key is, or is a near miss of.
func nearSection(key string) string {
	if best, distance := suggest.Nearest(key, []string{ValuesLabeler, ValuesTagger}); distance <= 2 {
		return best
	}
	return ""
}

// ownKeys are the keys by which this chart's values are recognized under another key.
var ownKeys = []string{"mode", ValuesLabeler, ValuesTagger}

func hasOwnKey(node *yaml.Node) bool {
	return slices.ContainsFunc(ownKeys, func(key string) bool { return indexOfKey(node, key) >= 0 })
}

// nestedValues returns the unknown top-level keys that hold this chart's values, as in those
// of an umbrella chart.
func nestedValues(root *yaml.Node) (keys []string) {
	for i := 0; root.Kind == yaml.MappingNode && i < len(root.Content); i += 2 {
		key := root.Content[i].Value
		if key != "global" && !slices.Contains(ValuesKeys, key) && hasOwnKey(root.Content[i+1]) {
			keys = append(keys, key)
		}
	}
	return keys
}

// mergeValues returns the values that Helm would make of the files.
func (o *Options) mergeValues(paths []string, found *Problems) (value, error) {
	merged := value{doc: &document{found: found, origins: origins{}}, file: strings.Join(paths, ", "), node: &yaml.Node{Kind: yaml.MappingNode}}
	for _, path := range paths {
		data, err := readFile(path)
		if err != nil {
			return value{}, err
		}
		documents, err := parseDocuments(data)
		if err != nil {
			return value{}, fmt.Errorf("%s: %w", path, err)
		}
		for _, doc := range documents {
			root := withMergeKeysApplied(doc.Content[0])
			switch {
			case root.Kind != yaml.MappingNode:
				return value{}, fmt.Errorf("%s:%d: expected a mapping of KEY: VALUE", path, root.Line)
			case indexOfKey(root, "kind") >= 0 && indexOfKey(root, "spec") >= 0:
				return value{}, fmt.Errorf("%s is a Kubernetes manifest; give only the chart's values, such as a HelmRelease's spec.values", path)
			}
			if earlier, later := rulesOf(merged.node), rulesOf(root); len(earlier.Content) > 0 && len(later.Content) > 0 && earlier.Kind != later.Kind {
				o.DropsRules = path
			}
			merged.doc.origins.overlay(merged.node, root, path)
		}
	}
	return merged, nil
}

// rulesOf returns an empty node if the values have no rules.
func rulesOf(node *yaml.Node) *yaml.Node {
	for _, key := range []string{ValuesLabeler, "policy", "rules"} {
		i := indexOfKey(node, key)
		if i < 0 {
			return &yaml.Node{}
		}
		node = node.Content[i+1]
	}
	return node
}

// unwrap returns this chart's part of an umbrella chart's values, or else the values as they are.
func (o *Options) unwrap(values value) value {
	nested := nestedValues(values.node)
	for key, section := range values.members() {
		switch {
		case !slices.Contains(nested, key):
		case len(nested) == 1 && !hasOwnKey(values.node):
			o.UmbrellaKey = key
			return section
		default:
			section.check(errors.New("this holds the chart's values as an umbrella chart would, and they are in a second place too; keep them in one"))
		}
	}
	return values
}

// ReadValues takes the configuration that the chart would render from these values files.
func (o *Options) ReadValues(paths ...string) error {
	var found Problems
	values, err := o.mergeValues(paths, &found)
	if err != nil {
		return err
	}
	if len(nestedValues(values.node)) > 0 {
		values = o.unwrap(values)
	}
	o.Values, o.EmptyValues = &Values{root: values}, len(values.node.Content) == 0
	var args []string
	flags, tagging := o.flags(), false
	o.file = nil
	for key, section := range values.members() {
		switch near := nearSection(key); {
		case key == "args":
			args = parseList(section, func(arg string) (string, error) { return arg, nil })
		case key == ValuesLabeler && section.node.ShortTag() == "!!null":
			section.check(errors.New("it is empty, which would drop all of its settings; fill it in, or take the key out"))
		case near == key:
			readers := o.valueReaders(flags, key)
			readers["enabled"] = func(v value) { tagging = v.boolean() && key == ValuesTagger || tagging }
			section.fields(readers)
		case key == "standalone" && section.node.Kind == yaml.MappingNode:
			for name, v := range section.members() {
				if name == "region" {
					o.Region = v.node.Value
				}
			}
		case slices.Contains(ValuesKeys, key):
		case slices.Contains(ValuesKeys, strings.Split(key, ".")[0]):
			section.check(errors.New("a values file has no dotted keys; indent each part under the one before it"))
		case near != "":
			section.check(suggest.UnknownName("key", key, []string{near}))
		case FileShapes()[key] != ShapeText || o.valueReaders(flags, ValuesLabeler)[key] != nil:
			section.check(fmt.Errorf("this belongs under %s, unless the file is a policy file and not a values file", ValuesLabeler))
		default:
			// The chart passes other keys, such as global, but refuses a near miss of its own.
			if best, distance := suggest.Nearest(key, ValuesKeys); distance <= 1 && len(best) > 5 {
				section.check(suggest.UnknownName("key", key, []string{best}))
			}
		}
	}
	o.TaggerIsOff = !tagging
	if !tagging {
		o.TaggerLabels, o.TaggerInherit = nil, nil
	}
	// The user's args come last, as in the chart.
	flags.ParseErrorsAllowlist.UnknownFlags = true
	found.Add(values.file+": args", errors.Join(flags.Parse(args), checkOwnFlags(args)))
	if len(found) > 0 {
		return found
	}
	return nil
}

// checkOwnFlags refuses a misspelt flag of the labeler or the tagger. Other flags are the stock program's.
func checkOwnFlags(args []string) error {
	var errs []error
	for _, arg := range args {
		name, _, _ := strings.Cut(strings.TrimPrefix(arg, "--"), "=")
		isOurs := strings.HasPrefix(arg, "--node-labeler-") || strings.HasPrefix(arg, "--instance-tagger-")
		if isOurs && !IsFlag(name) && name != "node-labeler-hold" {
			errs = append(errs, suggest.UnknownName("flag", name, FlagNames()))
		}
	}
	return errors.Join(errs...)
}

func (o *Options) valueReaders(flags *pflag.FlagSet, section string) map[string]func(value) {
	readers := map[string]func(value){}
	flags.VisitAll(func(flag *pflag.Flag) {
		in, key := ValuesKey(flag.Name)
		if in != section {
			return
		}
		readers[key] = func(v value) {
			switch {
			case v.node.ShortTag() == "!!null":
			case flag.Name == policy.FlagConfig:
				o.takePolicyValue(v)
			case flag.Value.Type() == "bool":
				v.check(flags.Set(flag.Name, fmt.Sprint(v.boolean())))
			default:
				for _, item := range v.oneOrMore() {
					text, ok := item.text()
					// To Helm, 010 is 8.
					if number, isNumber := asHelmReads(item.node).(int); isNumber {
						text = strconv.Itoa(number)
					}
					if ok {
						item.check(flags.Set(flag.Name, text))
					}
				}
			}
		}
	})
	return readers
}

func (o *Options) takePolicyValue(v value) {
	if v.node.Kind == yaml.ScalarNode {
		if v.node.Value != "" {
			o.file = &source{name: v.where(), data: []byte(v.node.Value)}
		}
		return
	}
	o.file = &source{name: v.file, node: v.node, path: v.path, origins: v.doc.origins, headless: true}
	checkKeysAreText(v, v.node)
}

// checkKeysAreText refuses a key that Helm would turn into a number or a boolean before the chart
// sees it. The chart's schema does that for the values.
func checkKeysAreText(within value, node *yaml.Node) {
	for i, child := range node.Content {
		isKey := node.Kind == yaml.MappingNode && i%2 == 0
		if _, isText := asHelmReads(child).(string); isKey && !isText {
			within.child(child, within.path).check(errors.New("Helm does not read " + child.Value + " as text; put it in quotes"))
		}
		checkKeysAreText(within, child)
	}
}
