// Package chart refuses the values that the Helm chart would refuse.
package chart

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
	"golang.org/x/text/language"
	"golang.org/x/text/message"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/aws-node-labeler/aws-node-labeler/charts"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/config"
)

// Check goes by the chart's schema. It takes values that are only a part of a release's.
func Check(values *config.Values) error {
	all, err := withDefaults(values)
	if err != nil {
		return err
	}
	schema, err := compile()
	if err != nil {
		return fmt.Errorf("reading the chart's schema: %w", err)
	}
	err = schema.Validate(all)
	if refusal, ok := errors.AsType[*jsonschema.ValidationError](err); ok {
		var problems config.Problems
		collect(&problems, values, refusal)
		slices.Sort(problems)
		return problems
	}
	return err
}

func compile() (*jsonschema.Schema, error) {
	const name = "file:///values.schema.json"
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(charts.Schema))
	if err != nil {
		return nil, err
	}
	compiler := jsonschema.NewCompiler()
	if err := compiler.AddResource(name, document); err != nil {
		return nil, err
	}
	return compiler.Compile(name)
}

func collect(problems *config.Problems, values *config.Values, refusal *jsonschema.ValidationError) {
	if len(refusal.Causes) == 0 {
		problems.Add(values.Where(refusal.InstanceLocation), errors.New(explain(refusal.ErrorKind)))
	}
	for _, cause := range refusal.Causes {
		collect(problems, values, cause)
	}
}

// explain adds the remedy for the two usual mistakes.
func explain(refusal jsonschema.ErrorKind) string {
	text := "the chart refuses this: " + refusal.LocalizedString(message.NewPrinter(language.English))
	wrong, isType := refusal.(*kind.Type)
	switch {
	case !isType:
		return text
	case wrong.Got == "null" && slices.Contains(wrong.Want, "string"):
		return text + `; write "" for an empty value`
	case wrong.Got == "null":
		return text + "; fill it in, or take the key out"
	case slices.Contains(wrong.Want, "string") && (wrong.Got == "number" || wrong.Got == "boolean"):
		return text + "; put it in quotes"
	default:
		return text
	}
}

// sections are the mappings that the templates cannot do without.
var sections = []string{
	"admissionPolicy", "hold", "image", "instanceTagger", "metrics", "metrics.alerts", "metrics.serviceMonitor", "performance", "preflight", "standalone", "webhook",
}

// CheckComplete is for all of a release's values. It refuses what the chart's templates do, and a
// test compares the two.
func CheckComplete(values *config.Values) error {
	all, err := withDefaults(values)
	if err != nil {
		return err
	}
	isEnabled := func(section string) bool {
		enabled, _, _ := unstructured.NestedBool(all, section, "enabled")
		return enabled
	}
	args, _, _ := unstructured.NestedStringSlice(all, "args")
	hasArg := func(name string) bool {
		return slices.ContainsFunc(args, func(arg string) bool { return arg == name || strings.HasPrefix(arg, name+"=") })
	}
	for _, section := range sections {
		path := strings.Split(section, ".")
		if value, _, _ := unstructured.NestedFieldNoCopy(all, path...); value == nil {
			return fmt.Errorf("%s: it is empty, which would drop the chart's defaults; fill it in, or take the key out", values.Where(path))
		}
	}
	isStandalone := textAt(all, "mode") == "standalone"
	hasClusterID := textAt(all, config.ValuesLabeler, "clusterID") != "" || hasArg("--node-labeler-cluster-id") || hasArg("--cloud-config")
	switch {
	case len(values.Data()) == 0:
		return errors.New("the values are empty, and the chart needs at least a mode")
	case textAt(all, "mode") == "":
		return errors.New(`mode is not set; add "mode: standalone" or "mode: in-process", or give all of the release's files with --values`)
	case isStandalone && !hasClusterID:
		return errors.New("mode: standalone needs nodeLabeler.clusterID")
	case isStandalone && !isEnabled(config.ValuesLabeler) && !isEnabled(config.ValuesTagger):
		return errors.New("mode: standalone needs nodeLabeler.enabled or instanceTagger.enabled")
	case isEnabled("webhook") && !isEnabled(config.ValuesLabeler):
		return errors.New("webhook.enabled needs nodeLabeler.enabled")
	case hasArg("--node-labeler-hold"):
		return errors.New("the chart sets --node-labeler-hold to suit the cluster; take it out of args, and use hold.enabled")
	default:
		return nil
	}
}

// ServiceAccount returns that of the pods in standalone mode. values may be nil.
func ServiceAccount(values *config.Values) (namespace, name string, err error) {
	all, err := withDefaults(values)
	return textAt(all, "namespace"), cmp.Or(textAt(all, "serviceAccount", "name"), textAt(all, "standalone", "name")), err
}

func textAt(values map[string]any, path ...string) string {
	text, _, _ := unstructured.NestedString(values, path...)
	return strings.TrimSpace(text)
}

func withDefaults(values *config.Values) (map[string]any, error) {
	var defaults map[string]any
	if err := yaml.Unmarshal(charts.Defaults, &defaults); err != nil {
		return nil, fmt.Errorf("reading the chart's defaults: %w", err)
	}
	if values == nil {
		return defaults, nil
	}
	given := values.Data()
	fillIn(given, defaults)
	return given, nil
}

// fillIn adds the defaults as Helm does, for which null takes a default away.
func fillIn(given, defaults map[string]any) {
	for key, fallback := range defaults {
		value, isGiven := given[key]
		inner, isMap := value.(map[string]any)
		innerDefaults, _ := fallback.(map[string]any)
		switch {
		case !isGiven:
			given[key] = fallback
		case value == nil:
			delete(given, key)
		case isMap:
			fillIn(inner, innerDefaults)
		}
	}
}
