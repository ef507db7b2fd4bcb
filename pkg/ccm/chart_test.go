package ccm

import (
	"encoding/json"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/pflag"
	"sigs.k8s.io/yaml"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/config"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/facts"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/hold"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/machine"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/rules"
	"github.com/aws-node-labeler/aws-node-labeler/tests/golden"
)

const chart = "../../charts/aws-node-labeler/"

// schema is the part of JSON Schema that the chart's needs.
type schema struct {
	Draft       string   `json:"$schema,omitempty"`
	Ref         string   `json:"$ref,omitempty"`
	Definitions fields   `json:"definitions,omitempty"`
	Description string   `json:"description,omitempty"`
	Type        []string `json:"type,omitempty"`
	Enum        []string `json:"enum,omitempty"`
	Pattern     string   `json:"pattern,omitempty"`
	MinLength   int      `json:"minLength,omitempty"`
	Minimum     *int     `json:"minimum,omitempty"`
	Maximum     *int     `json:"maximum,omitempty"`
	MinItems    int      `json:"minItems,omitempty"`
	Items       *schema  `json:"items,omitempty"`
	Required    []string `json:"required,omitempty"`
	Properties  fields   `json:"properties,omitempty"`
	Names       *schema  `json:"propertyNames,omitempty"`
	// Others is false, or the schema of the values under other keys.
	Others json.RawMessage `json:"additionalProperties,omitempty"`
}

type fields = map[string]schema

func of(types ...string) schema { return schema{Type: types} }
func listOf(item schema) schema { return schema{Type: []string{"array"}, Items: &item} }
func openly(f fields) schema    { return schema{Type: []string{"object"}, Properties: f} }

func only(f fields) schema {
	return schema{Type: []string{"object"}, Properties: f, Others: json.RawMessage("false")}
}

func mapOf(value schema) schema {
	return schema{Type: []string{"object"}, Others: encode(value)}
}

func encode[T schema | generated](value T) []byte {
	data, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		panic(err)
	}
	return append(data, '\n')
}

var (
	text, boolean, object = of("string"), of("boolean"), of("object")

	name     = schema{Type: []string{"string"}, MinLength: 1}
	positive = schema{Type: []string{"integer"}, Minimum: new(1)}
	selector = mapOf(of("string", "null"))
)

// ownValues are the keys that the stock chart lacks, apart from those for flags.
var ownValues = fields{
	"mode":              {Enum: []string{"in-process", "standalone", ""}},
	"preflight":         only(fields{"enabled": boolean, "activeDeadlineSeconds": positive}),
	"hold":              only(fields{"enabled": boolean}),
	"podLabels":         mapOf(text),
	"priorityClassName": text,
	"performance":       only(fields{"kubeAPIQPS": positive, "kubeAPIBurst": positive, "concurrentNodeSyncs": positive}),
	"standalone": only(fields{
		"name": name, "replicas": positive, "region": text, "nodeSelector": selector, "tolerations": listOf(object), "affinity": object,
	}),
	"webhook": only(fields{
		"enabled": boolean, "port": {Type: []string{"integer"}, Minimum: new(1), Maximum: new(65535)},
		"certManager": only(fields{"enabled": boolean, "issuerRef": object}),
	}),
	"admissionPolicy": only(fields{"enabled": boolean}),
	"metrics": only(fields{
		"serviceMonitor": only(fields{"enabled": boolean, "interval": name, "labels": mapOf(text)}),
		"alerts":         only(fields{"enabled": boolean, "labels": mapOf(text), "resyncAgeSeconds": positive}),
		"dashboard":      only(fields{"enabled": boolean, "labels": mapOf(text)}),
	}),
}

// stockValues take all that the stock chart takes.
var stockValues = fields{
	"image": {Type: []string{"object"}, Required: []string{"repository"}, Properties: fields{
		"repository": name, "tag": text,
		"digest":     {Type: []string{"string"}, Pattern: `^([a-z0-9]+:[0-9a-f]{32,})?$`},
		"pullPolicy": {Enum: []string{"", "Always", "IfNotPresent", "Never"}},
	}},
	"namespace": name, "args": listOf(text), "env": listOf(object), "extraVolumes": listOf(object), "extraVolumeMounts": listOf(object),
	"imagePullSecrets": listOf(object), "resources": object, "podAnnotations": object, "podSecurityContext": object, "securityContext": object,
	"dnsPolicy":      {Enum: []string{"Default", "ClusterFirst", "ClusterFirstWithHostNet", "None"}},
	"hostNetworking": of("boolean", "string", "null"),
	"serviceAccount": openly(fields{"create": boolean, "name": text, "annotations": mapOf(text)}),
	"nameOverride":   name, "serviceAccountName": name, "nodeSelector": selector, "tolerations": listOf(object),
	"clusterRoleName": name, "roleBindingName": name, "roleName": name, "clusterRoleRules": listOf(object),
}

func flagSchema(t *testing.T, flag *pflag.Flag) schema {
	switch flag.Name {
	case policy.FlagConfig:
		return policySchema()
	case policy.FlagMaxDisruption, policy.FlagMaxPoolDisruption:
		return schema{Type: []string{"string", "integer"}, Pattern: `^\s*([0-9]+|(100|[0-9]{1,2})\s*%)?\s*$`, Minimum: new(0)}
	case policy.FlagAllowedPrefixes, policy.FlagDeniedPrefixes, policy.FlagAdopt:
		return listOf(prefixes)
	case policy.FlagApprovedChanges:
		return listOf(approvals)
	case policy.FlagStartupTaint:
		return matching("write the key of a taint, or leave this empty", `(`+fullKey+`)?`)
	case policy.FlagTaggerResources:
		resources := listOf(schema{Enum: []string{string(policy.ResourceInstance), string(policy.ResourceVolume), string(policy.ResourceNetworkInterface)}})
		resources.MinItems = 1
		return resources
	}
	s, known := fields{
		"bool": boolean, "string": text, "stringSlice": listOf(text),
		"duration": {Type: []string{"string", "integer"}, Pattern: `^(0|([0-9]+(\.[0-9]+)?(ms|s|m|h))+)$`, Minimum: new(0), Maximum: new(0)},
	}[flag.Value.Type()]
	if !known {
		t.Fatalf("no schema for --%s, whose type is %s", flag.Name, flag.Value.Type())
	}
	return s
}

// conditionSchema describes what follows a fact whose values have these types.
func conditionSchema(types ...string) schema {
	operands := schema{Type: append(types, "array"), Items: &schema{Type: types}}
	s := only(fields{})
	s.Type, s.Items = append(slices.Clone(operands.Type), "object"), operands.Items
	for _, operator := range rules.Operators {
		switch operator {
		case rules.Exists:
			s.Properties[string(operator)] = of("boolean", "string")
		case rules.Min, rules.Max:
			s.Properties[string(operator)] = of("number", "string")
		default:
			s.Properties[string(operator)] = operands
		}
	}
	return s
}

func policySchema() schema {
	var names []string
	match := mapOf(conditionSchema("string"))
	match.Properties = fields{}
	for _, spec := range facts.Specs() {
		if names = append(names, regexp.QuoteMeta(string(spec.Kind))); spec.Keyed {
			names[len(names)-1] += ":.+"
		}
		switch {
		case spec.Number:
			match.Properties[string(spec.Kind)] = schema{Ref: "#/definitions/number"}
		case spec.IsBoolean():
			match.Properties[string(spec.Kind)] = schema{Ref: "#/definitions/boolean"}
		}
	}
	match.Names = &schema{Pattern: `^\s*(` + strings.Join(names, "|") + `)\s*$`}
	taint := only(fields{"key": name, "value": text, "effect": effect})
	taint.Required = []string{"key", "effect"}

	// A map's key is its rule's name, and null takes out the rule of an earlier values file.
	rule := fields{"match": match, "labels": mapOf(text), "annotations": mapOf(text), "taints": listOf(taint)}
	inMap := only(maps.Clone(rule))
	inMap.Type, rule["name"] = []string{"object", "null"}, text
	listOrMap := listOf(only(rule))
	listOrMap.Type, listOrMap.Others = []string{"array", "object"}, encode(inMap)

	byShape := map[config.Shape]schema{
		config.ShapeText: text, config.ShapeList: listOf(text), config.ShapeBool: boolean, config.ShapeTextByKey: mapOf(text),
		config.ShapeRules: listOrMap,
	}
	s := only(fields{})
	s.Type, s.Description = []string{"object", "string", "null"}, "Label, taint and tag values must be strings: Helm would turn an unquoted 1.10 into 1.1."
	for field, shape := range config.FileShapes() {
		s.Properties[field] = byShape[shape]
	}
	s.Properties["allowedPrefixes"], s.Properties["deniedPrefixes"] = listOf(prefixes), listOf(prefixes)
	return s
}

// generated is what the templates need to know, and cannot get from Helm.
type generated struct {
	Notice string `json:"notice"`
	// Keys are the top-level keys, and Sections those of our own that hold further keys.
	Keys     []string `json:"keys"`
	Sections []string `json:"sections"`
	// Flags has each flag's name by its section and key. OnByDefault has the switches that must be
	// passed when they are false.
	Flags       map[string]map[string]string `json:"flags"`
	OnByDefault []string                     `json:"onByDefault"`
	Hold        holdTerms                    `json:"hold"`
}

// holdTerms let the MutatingAdmissionPolicy make the same decision as the webhook.
type holdTerms struct {
	ArmedAnnotation    string   `json:"armedAnnotation"`
	ProviderIDPattern  string   `json:"providerIDPattern"`
	ControlPlaneTaints []string `json:"controlPlaneTaints"`
	NodePoolLabel      string   `json:"nodePoolLabel"`
	Karpenter          string   `json:"karpenter"`
	Autoscaler         string   `json:"autoscaler"`
	BuiltIn            []string `json:"builtIn"`
}

func TestChartSchemaIsCurrent(t *testing.T) {
	const notice = "Generated from the code by `make generate`."
	all, out := maps.Clone(ownValues), generated{Notice: notice, Flags: map[string]map[string]string{}}
	for _, section := range []string{config.ValuesLabeler, config.ValuesTagger} {
		all[section], out.Flags[section] = only(fields{"enabled": boolean}), map[string]string{}
	}
	options, flags := config.NewOptions(nil), pflag.NewFlagSet("", pflag.ContinueOnError)
	options.AddLabelerFlags(flags)
	options.AddTaggerFlags(flags)
	flags.VisitAll(func(flag *pflag.Flag) {
		section, key := config.ValuesKey(flag.Name)
		all[section].Properties[key], out.Flags[section][key] = flagSchema(t, flag), flag.Name
		if flag.DefValue == "true" {
			out.OnByDefault = append(out.OnByDefault, flag.Name)
		}
	})
	for _, key := range slices.Sorted(maps.Keys(all)) {
		if len(all[key].Properties) > 0 {
			out.Sections = append(out.Sections, key)
		}
	}
	out.Hold = holdTerms{
		ArmedAnnotation: hold.ArmedAnnotation, ProviderIDPattern: machine.ProviderIDPattern, ControlPlaneTaints: keys.ControlPlaneTaints(),
		NodePoolLabel: keys.NodePoolLabel, Karpenter: keys.KarpenterHold, Autoscaler: keys.AutoscalerHold, BuiltIn: keys.BuiltInHolds,
	}

	var defaults map[string]json.RawMessage
	data, err := os.ReadFile(chart + "values.yaml")
	if err == nil {
		err = yaml.Unmarshal(data, &defaults)
	}
	if err != nil {
		t.Fatal(err)
	}
	listed := slices.Sorted(maps.Keys(defaults))
	maps.Copy(all, stockValues)
	if out.Keys = slices.Sorted(maps.Keys(all)); !slices.Equal(out.Keys, listed) || !slices.Equal(out.Keys, config.ValuesKeys) {
		t.Errorf("the schema has the keys %v, values.yaml %v and the plugin %v", out.Keys, listed, config.ValuesKeys)
	}
	for section, keys := range out.Flags {
		for key, flag := range keys {
			if !strings.Contains(string(defaults[section]), `"`+key+`":`) {
				t.Errorf("values.yaml lacks %s.%s, for --%s", section, key, flag)
			}
		}
	}

	root := openly(all)
	root.Definitions = fields{"number": conditionSchema("string", "integer"), "boolean": conditionSchema("string", "boolean")}
	root.Draft, root.Description = "http://json-schema.org/draft-07/schema#", notice
	golden.Check(t, chart+"values.schema.json", string(encode(root)))
	golden.Check(t, chart+"files/generated.json", string(encode(out)))
}
