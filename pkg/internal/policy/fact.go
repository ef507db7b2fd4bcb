package policy

import (
	"fmt"
	"slices"
	"strings"
)

// FactKind is a property of an instance or, for instance tags, of its Node.
type FactKind string

// The facts that templates and conditions can refer to.
const (
	FactInstanceID       FactKind = "instance-id"
	FactInstanceType     FactKind = "instance-type"
	FactInstanceFamily   FactKind = "instance-family"
	FactArch             FactKind = "arch"
	FactZone             FactKind = "zone"
	FactZoneID           FactKind = "zone-id"
	FactRegion           FactKind = "region"
	FactSubnetID         FactKind = "subnet-id"
	FactVPCID            FactKind = "vpc-id"
	FactImageID          FactKind = "image-id"
	FactLifecycle        FactKind = "lifecycle"
	FactStorage          FactKind = "storage"
	FactAutoScalingGroup FactKind = "autoscaling-group"

	FactTag        FactKind = "tag"
	FactLabel      FactKind = "label"
	FactAnnotation FactKind = "annotation"
)

// Values of FactStorage, and of FactLifecycle where EC2 reports none.
const (
	StorageEBS           = "ebs"
	StorageInstanceStore = "instance-store"
	LifecycleOnDemand    = "on-demand"
)

var (
	plainFacts = []FactKind{
		FactInstanceID, FactInstanceType, FactInstanceFamily, FactArch, FactZone, FactZoneID, FactRegion,
		FactSubnetID, FactVPCID, FactImageID, FactLifecycle, FactStorage, FactAutoScalingGroup,
	}
	keyedFacts = []FactKind{FactTag, FactLabel, FactAnnotation}
)

// Fact is a reference such as zone or tag:Team. Only tags, labels and
// annotations have a Key.
type Fact struct {
	Kind FactKind
	Key  string
}

// Scope says which facts are at hand where a template is used.
type Scope int

const (
	// InstanceScope offers only what AWS says. A kubelet can edit its Node, so
	// nothing on the Node may decide a label.
	InstanceScope Scope = iota
	// NodeScope adds the Node's labels and annotations.
	NodeScope
)

func parseFact(text string, scope Scope) (Fact, error) {
	name, key, keyed := strings.Cut(strings.TrimSpace(text), ":")
	fact := Fact{Kind: FactKind(name), Key: strings.TrimSpace(key)}
	switch {
	case !keyed && slices.Contains(plainFacts, fact.Kind):
		return fact, nil
	case !slices.Contains(keyedFacts, fact.Kind):
		return Fact{}, unknownName("fact", text, factNames(fact.Key, scope))
	case fact.Key == "":
		return Fact{}, fmt.Errorf("fact %q needs a key; write %s:KEY", text, name)
	case fact.Kind == FactTag:
		return fact, nil
	case scope != NodeScope:
		return Fact{}, fmt.Errorf("%s: exists only under instanceTags, because labels come from AWS alone; did you mean \"tag:%s\"?", name, fact.Key)
	}
	if err := CheckKey(fact.Key); err != nil {
		return Fact{}, fmt.Errorf("no %s can have the key %q: %w", name, fact.Key, err)
	}
	return fact, nil
}

// factNames lists the valid facts, with key filled in where one is needed.
func factNames(key string, scope Scope) []string {
	var names []string
	for _, kind := range plainFacts {
		names = append(names, string(kind))
	}
	if key == "" {
		key = "KEY"
	}
	for _, kind := range keyedFacts {
		if kind == FactTag || scope == NodeScope {
			names = append(names, string(kind)+":"+key)
		}
	}
	return names
}

// NormalizeArch spells an EC2 architecture as kubernetes.io/arch does.
func NormalizeArch(arch string) string {
	switch arch = strings.TrimSuffix(arch, "_mac"); arch {
	case "x86_64":
		return "amd64"
	case "i386":
		return "386"
	default:
		return arch
	}
}

// matchValue checks a value that a condition compares the fact with, since a
// misspelt one would just never match.
func matchValue(fact Fact, value string) (string, error) {
	var known []string
	switch fact.Kind {
	case FactStorage:
		known = []string{StorageEBS, StorageInstanceStore}
	case FactArch:
		value, known = NormalizeArch(value), []string{"amd64", "arm64", "386"}
	case FactLifecycle:
		// EC2 gains lifecycles, so only a near miss counts as a mistake.
		known = []string{LifecycleOnDemand, "spot", "scheduled", "capacity-block"}
		if _, distance := nearest(value, known); distance > 2 {
			return value, nil
		}
	default:
		return value, nil
	}
	if !slices.Contains(known, value) {
		return "", unknownName(string(fact.Kind), value, known)
	}
	return value, nil
}
