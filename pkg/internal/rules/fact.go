// Package rules is the language of the policy file's rules: facts by name, templates, filters and
// conditions. It knows nothing of YAML or of AWS.
package rules

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/suggest"
)

// FactKind is the name of a property of an instance or, for instance tags, of
// its Node.
type FactKind string

// The planner knows these facts by name. The package facts has all that AWS supplies.
const (
	FactTag          FactKind = "tag"
	FactGroupTag     FactKind = "group-tag"
	FactNodegroupTag FactKind = "nodegroup-tag"
	FactSubnetTag    FactKind = "subnet-tag"
	FactClusterTag   FactKind = "cluster-tag"
	FactGroup        FactKind = "autoscaling-group"
	FactOutdated     FactKind = "outdated"
	FactLabel        FactKind = "label"
	FactAnnotation   FactKind = "annotation"
	FactPodLabel     FactKind = "pod-label"
)

// NodeFacts come from the cluster. A kubelet or a pod can choose their values, so
// they must never decide a label, and exist only under instanceTags.
var NodeFacts = []FactSpec{
	{Kind: FactLabel, Keyed: true, Doc: "A label of the Node"},
	{Kind: FactAnnotation, Keyed: true, Doc: "An annotation of the Node"},
	{
		Kind: FactPodLabel, Keyed: true, Synonyms: []string{"pod", "job-label"},
		Doc: "A label of the Node's running and pending pods, or `multiple` where they differ. The last value stays when the pods end",
	},
}

// FactSpec describes a fact.
type FactSpec struct {
	Kind FactKind
	// Doc says what the fact is, for the reference page.
	Doc string
	// Keyed is set for a fact that takes a key, as in tag:Team.
	Keyed bool
	// Number is set if every value is a whole number, and Unit if that is not a count.
	Number bool
	Unit   string
	// Optional is set if an instance can lack the fact.
	Optional bool
	// Changes is set if the fact changes while a Node runs. Such a fact never holds a Node.
	Changes bool
	// Well is the value of a fact that changes, on an instance with which all is well. It is empty if
	// such an instance lacks the fact.
	Well string
	// Form, if set, matches every value that the fact can have, such as Example.
	Form    *regexp.Regexp
	Example string
	// Values lists what the fact can be, if there are only a few choices.
	Values []string
	// MayGrow is set if AWS can add to Values. Only a near miss of one of them
	// then counts as a mistake.
	MayGrow bool
	// Normalize, if set, gives the usual spelling of a value.
	Normalize func(string) string
	// Synonyms are other names that people try for the fact. They are refused, with
	// the right name as the suggestion.
	Synonyms []string
}

// IsBoolean reports whether the fact is either true or false.
func (f FactSpec) IsBoolean() bool { return slices.Equal(f.Values, []string{"true", "false"}) }

// Fact is a reference such as zone or tag:Team.
type Fact struct {
	Kind FactKind
	Key  string
}

func (f Fact) String() string {
	if f.Key == "" {
		return string(f.Kind)
	}
	return string(f.Kind) + ":" + f.Key
}

// IsFromNode reports whether the fact is one of NodeFacts.
func (f Fact) IsFromNode() bool {
	return slices.ContainsFunc(NodeFacts, func(spec FactSpec) bool { return spec.Kind == f.Kind })
}

// Presence says whether a fact has a value.
type Presence int

const (
	// Absent means that the fact was looked for and is not there.
	Absent Presence = iota
	// Present means that the fact has a value.
	Present
	// Unread means that the fact has not been read, so it may or may not have a value.
	Unread
)

// PresentIf returns Present or Absent, for a fact that has been read.
func PresentIf(found bool) Presence {
	if found {
		return Present
	}
	return Absent
}

// Lookup returns the value of a fact.
type Lookup func(Fact) (string, Presence)

// Scope says which facts are at hand where a template or a condition is used.
type Scope struct {
	Facts []FactSpec
	// FromNode adds NodeFacts.
	FromNode bool
}

func (s Scope) specs() []FactSpec {
	if s.FromNode {
		return slices.Concat(s.Facts, NodeFacts)
	}
	return s.Facts
}

// Spec returns the zero FactSpec for a fact that the scope does not list.
func (s Scope) Spec(kind FactKind) FactSpec {
	for _, spec := range s.specs() {
		if spec.Kind == kind {
			return spec
		}
	}
	return FactSpec{}
}

// ParseFact parses the name of a fact in the Scope, with its key if it takes one.
func (s Scope) ParseFact(text string) (Fact, error) {
	name, key, keyed := strings.Cut(strings.TrimSpace(text), ":")
	fact := Fact{Kind: FactKind(name), Key: strings.TrimSpace(key)}
	switch spec := s.Spec(fact.Kind); {
	case spec.Kind == "" && fact.IsFromNode():
		return Fact{}, fmt.Errorf("%s: exists only under instanceTags, because labels come from AWS alone; %s", name, insteadOfNodeFact(fact.Key))
	case spec.Kind == "":
		return Fact{}, s.unknownFact(fact)
	case keyed && !spec.Keyed:
		return Fact{}, fmt.Errorf("unknown fact %q; %s takes no key", text, name)
	case spec.Keyed && fact.Key == "":
		return Fact{}, fmt.Errorf("fact %q needs a key; write %s:KEY", text, name)
	}
	if err := keys.CheckKey(fact.Key); err != nil && fact.IsFromNode() {
		return Fact{}, fmt.Errorf("no %s can have the key %q: %w", name, fact.Key, err)
	}
	return fact, nil
}

// otherNames has the fact for each name under which Kubernetes or EKS knows it.
var otherNames = map[string]string{
	"kubernetes.io/arch":               "arch",
	"kubernetes.io/os":                 "platform",
	"node.kubernetes.io/instance-type": "instance-type",
	"topology.kubernetes.io/zone":      "zone",
	"topology.kubernetes.io/region":    "region",
	"eks.amazonaws.com/capacitytype":   "lifecycle",
	"karpenter.sh/capacity-type":       "lifecycle",
	"eks.amazonaws.com/nodegroup":      "tag:eks:nodegroup-name",
	"nodegroup":                        "tag:eks:nodegroup-name",
	"node-group":                       "tag:eks:nodegroup-name",
	"nodegroup-name":                   "tag:eks:nodegroup-name",
	"karpenter.sh/nodepool":            "tag:karpenter.sh/nodepool",
	"nodepool":                         "tag:karpenter.sh/nodepool",
}

func insteadOfNodeFact(key string) string {
	if meant, known := otherNames[strings.ToLower(key)]; known {
		return fmt.Sprintf("did you mean %q?", meant)
	}
	return fmt.Sprintf("if the instance has a tag with that key, write \"tag:%s\"", key)
}

// unknownFact returns the error for a fact that does not exist. It suggests facts that
// take a key if the author gave a key, and facts that take none otherwise.
func (s Scope) unknownFact(fact Fact) error {
	var all, alike, meant []string
	for _, spec := range s.specs() {
		if all = append(all, string(spec.Kind)); spec.Keyed {
			all[len(all)-1] += ":KEY"
		}
		if spec.Keyed != (fact.Key != "") {
			continue
		}
		alike = append(alike, string(spec.Kind))
		if slices.ContainsFunc(spec.Synonyms, func(synonym string) bool { return suggest.Squeeze(synonym) == suggest.Squeeze(string(fact.Kind)) }) {
			meant = append(meant, string(spec.Kind))
		}
	}
	if other, known := otherNames[strings.ToLower(fact.String())]; known {
		meant = []string{other}
	} else if meant == nil {
		meant = suggest.LikelyMeant(string(fact.Kind), alike)
	}
	for i := range meant {
		meant[i] = Fact{Kind: FactKind(meant[i]), Key: fact.Key}.String()
	}
	err := suggest.Offering("fact", fact.String(), meant, all)
	if len(meant) == 1 && s.Spec(FactKind(meant[0])).Unit != "" {
		return fmt.Errorf("%w (it is in %s)", err, s.Spec(FactKind(meant[0])).Unit)
	}
	return err
}
