package plan

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/pflag"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/config"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/facts"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/machine"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/rules"
)

const (
	ns      = keys.Namespace
	caLabel = policy.NodeTemplatePrefix + "label/"
	caTaint = policy.NodeTemplatePrefix + "taint/"
	pci     = "node-restriction.kubernetes.io/pci"
	role    = "node-role.kubernetes.io/"

	autoscalerTags = "--" + policy.FlagAutoscalerTags
	sanitizing     = "--" + policy.FlagSanitizeValues
	allow          = "--" + policy.FlagAllowedPrefixes + "="

	nodeName = "ip-10-0-1-10.ec2.internal"
)

type tags = map[string]string

// policyOf takes flags, and the body of a policy file.
func policyOf(t testing.TB, args ...string) *policy.Policy {
	t.Helper()
	options, flags := config.NewOptions(facts.Specs()), pflag.NewFlagSet("", pflag.ContinueOnError)
	options.AddLabelerFlags(flags)
	options.AddTaggerFlags(flags)
	if err := flags.Parse(args); err != nil {
		t.Fatal(err)
	}
	if flags.NArg() > 0 {
		options.ConfigFile = filepath.Join(t.TempDir(), "policy.yaml")
		if err := os.WriteFile(options.ConfigFile, []byte("apiVersion: "+ns+"v1alpha1\nkind: NodeLabelerConfiguration\n"+flags.Arg(0)), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	p, err := options.Load()
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func instanceWith(t tags) *machine.Instance {
	instance := &machine.Instance{
		ID: "i-0123456789abcdef0", PrivateDNSName: nodeName,
		Facts: map[rules.FactKind]string{"instance-type": "m5d.large", "arch": "amd64", "zone": "us-east-1a", "lifecycle": "spot", "storage": "instance-store"},
		Tags:  tags{"kubernetes.io/cluster/demo": "owned", "aws:ec2launchtemplate:id": "lt-1", "aws:ec2launchtemplate:version": "1"},
	}
	maps.Copy(instance.Tags, t)
	return instance
}

// nodeWith takes labels as key=value and taints as key=value:Effect.
func nodeWith(entries ...string) *v1.Node {
	node := &v1.Node{ObjectMeta: metav1.ObjectMeta{Name: nodeName, Labels: tags{}, Annotations: tags{}}}
	for _, entry := range entries {
		entry, effect, isTaint := strings.Cut(entry, ":")
		key, value, _ := strings.Cut(entry, "=")
		if isTaint {
			node.Spec.Taints = append(node.Spec.Taints, v1.Taint{Key: key, Value: value, Effect: v1.TaintEffect(effect)})
		} else {
			node.Labels[key] = value
		}
	}
	return node
}

// shown is the inverse of nodeWith, sorted and without the seal.
func shown(node *v1.Node) string {
	var entries []string
	for key, value := range node.Labels {
		if key != SealLabel {
			entries = append(entries, key+"="+value)
		}
	}
	for _, taint := range node.Spec.Taints {
		entries = append(entries, taint.ToString())
	}
	slices.Sort(entries)
	return strings.Join(entries, " ")
}

func twice(instance *machine.Instance) machine.Reads {
	return machine.Reads{Current: instance, Previous: instance}
}

// warnings returns the outcomes that would raise an Event.
func warnings(result Result) []Outcome {
	return slices.DeleteFunc(slices.Clone(result.Outcomes), func(o Outcome) bool { return !o.Warns() })
}
