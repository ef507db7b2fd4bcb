// Package config turns the flags, the policy file and the chart's values into a checked Policy, or
// into a list of what is wrong with them.
package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/rules"
)

// Options holds the flags as they were typed.
type Options struct {
	AllowedPrefixes   []string
	DeniedPrefixes    []string
	ImportTags        []string
	AutoscalerTags    bool
	GroupTags         bool
	NodegroupTags     bool
	SanitizeValues    bool
	ConfigFile        string
	ResyncPeriod      time.Duration
	StartupTaint      string
	StartupTimeout    time.Duration
	VerifyNodeName    bool
	ClusterID         string
	DryRun            bool
	MaxDisruption     string
	MaxPoolDisruption string
	ApprovedChanges   []string
	Adopt             []string
	TaggerLabels      []string
	TaggerInherit     []string
	TaggerResources   []string

	// Region is the standalone.region of a values file. It is not a flag.
	Region string
	// UmbrellaKey is the key that the values were found under, if they are an umbrella chart's.
	UmbrellaKey string
	// EmptyValues is set if the values files hold nothing at all.
	EmptyValues bool
	// DropsRules names a values file whose rules are a map while the earlier ones are a list, or the reverse.
	DropsRules string
	// Values is set once values files have been read.
	Values *Values
	// TaggerIsOff has Load check the tagger's settings, and then leave them out.
	TaggerIsOff bool

	facts []rules.FactSpec
	// file, if set, stands in for ConfigFile.
	file *source
}

// NewOptions returns the defaults. The policy file may refer to these facts.
func NewOptions(facts []rules.FactSpec) *Options {
	return &Options{
		facts:           facts,
		ResyncPeriod:    time.Minute,
		VerifyNodeName:  true,
		TaggerResources: []string{string(policy.ResourceInstance)},
	}
}

// AddLabelerFlags adds the --node-labeler-* flags.
func (o *Options) AddLabelerFlags(fs *pflag.FlagSet) {
	fs.StringSliceVar(&o.AllowedPrefixes, policy.FlagAllowedPrefixes, o.AllowedPrefixes,
		"More tag keys to copy to labels as they are: a domain (example.com/), a key (team) or the start of a key (example.com/team-*). Also the grant for restricted keys, such as node-role.kubernetes.io/.")
	fs.StringSliceVar(&o.DeniedPrefixes, policy.FlagDeniedPrefixes, o.DeniedPrefixes,
		"Label, annotation and taint keys never to set, written like the allowed prefixes. Beats every grant.")
	fs.StringSliceVar(&o.ImportTags, policy.FlagImportTags, o.ImportTags,
		"Plain tags to import. TAG becomes the label "+keys.Namespace+"TAG, and TAG=NAME becomes "+keys.Namespace+"NAME.")
	fs.BoolVar(&o.AutoscalerTags, policy.FlagAutoscalerTags, o.AutoscalerTags,
		"Honour cluster-autoscaler's node-template label and taint tags. Implies --"+policy.FlagGroupTags+".")
	fs.BoolVar(&o.GroupTags, policy.FlagGroupTags, o.GroupTags,
		"Also read the tags of the instance's Auto Scaling group. They beat the instance's own.")
	fs.BoolVar(&o.NodegroupTags, policy.FlagNodegroupTags, o.NodegroupTags,
		"Also read the tags of the instance's EKS managed node group, where neither the instance nor its Auto Scaling group has the key.")
	fs.BoolVar(&o.SanitizeValues, policy.FlagSanitizeValues, o.SanitizeValues,
		"Rewrite an invalid value (\"Data Platform\" becomes Data-Platform) instead of skipping it.")
	fs.StringVar(&o.ConfigFile, policy.FlagConfig, o.ConfigFile,
		"Path of the policy file. Its lists add to those of the flags.")
	fs.DurationVar(&o.ResyncPeriod, policy.FlagResyncPeriod, o.ResyncPeriod,
		"How often tags are read again. 0 reads them only when a Node is first seen.")
	fs.StringVar(&o.StartupTaint, policy.FlagStartupTaint, o.StartupTaint,
		"Key of the taint with which a new Node is held until it is labelled. By default the key suits the Node's autoscaler.")
	fs.DurationVar(&o.StartupTimeout, policy.FlagStartupTimeout, o.StartupTimeout,
		"Release a held Node unlabelled once it is this old. 0 holds it until it is labelled.")
	fs.BoolVar(&o.VerifyNodeName, policy.FlagVerifyNodeName, o.VerifyNodeName,
		"Require a Node to be named after the private DNS name or ID of the instance that it claims to be.")
	fs.StringVar(&o.ClusterID, policy.FlagClusterID, o.ClusterID,
		"The cluster whose tag each instance must have. It defaults to the cloud config's cluster ID and, in in-process mode, to the one in the tags of the controller's own instance.")
	fs.BoolVar(&o.DryRun, policy.FlagDryRun, o.DryRun,
		"Report what would change; hold no Node, and set no label, taint or tag.")
	fs.StringVar(&o.MaxDisruption, policy.FlagMaxDisruption, o.MaxDisruption,
		"Pause once this many running Nodes, or this percentage of them, have had one kind of disruption within 10 minutes. If the flag is left out, the limit is the last one that was set, or else 10%. A limit of 100% is never remembered.")
	fs.StringVar(&o.MaxPoolDisruption, policy.FlagMaxPoolDisruption, o.MaxPoolDisruption,
		"The same limit for each Auto Scaling group or Karpenter NodePool by itself. If the flag is left out, the limit is the last one that was set, or else 50%.")
	fs.StringSliceVar(&o.ApprovedChanges, policy.FlagApprovedChanges, o.ApprovedChanges,
		"Changes that do not count against the disruption limit, written as for kubectl label and kubectl taint: KEY-, KEY=VALUE, KEY=*, KEY=VALUE:EFFECT or KEY:EFFECT-.")
	fs.StringSliceVar(&o.Adopt, policy.FlagAdopt, o.Adopt,
		"Keys to take over from whoever set them, so that they go with their tags and no earlier value comes back. Written like the allowed prefixes. It grants no key.")
}

// AddTaggerFlags adds the --instance-tagger-* flags.
func (o *Options) AddTaggerFlags(fs *pflag.FlagSet) {
	fs.StringSliceVar(&o.TaggerLabels, policy.FlagTaggerLabels, o.TaggerLabels,
		"Node labels to copy to tags, each as LABEL or LABEL=TAGKEY.")
	fs.StringSliceVar(&o.TaggerInherit, policy.FlagTaggerInherit, o.TaggerInherit,
		"Keys of the tags to copy from the Auto Scaling group, or else from the EKS managed node group. In a key, * stands for any text and ? for one character.")
	fs.StringSliceVar(&o.TaggerResources, policy.FlagTaggerResources, o.TaggerResources,
		"What to tag: any of instance, volume (those it was launched with) and network-interface (its primary one).")
}

// draft is a Policy that is still being read.
type draft struct {
	policy.Policy
	warnings Problems
}

// Load checks the flags and the policy file. Its error is a Problems.
func (o *Options) Load() (*policy.Policy, error) {
	var found Problems
	p := &draft{Policy: policy.Policy{
		Allowed:        parseFlagList(&found, policy.FlagAllowedPrefixes, o.AllowedPrefixes, keys.ParsePrefix),
		Denied:         parseFlagList(&found, policy.FlagDeniedPrefixes, o.DeniedPrefixes, keys.ParsePrefix),
		Approved:       parseFlagList(&found, policy.FlagApprovedChanges, o.ApprovedChanges, policy.ParseApproval),
		Adopted:        parseFlagList(&found, policy.FlagAdopt, o.Adopt, parseAdopted),
		Imports:        parseFlagList(&found, policy.FlagImportTags, o.ImportTags, parseImport),
		InstanceTags:   parseFlagList(&found, policy.FlagTaggerLabels, o.TaggerLabels, parseTaggerLabel),
		Inherited:      parseFlagList(&found, policy.FlagTaggerInherit, o.TaggerInherit, policy.ParseTagPattern),
		Resources:      parseFlagList(&found, policy.FlagTaggerResources, o.TaggerResources, parseResourceType),
		AutoscalerTags: o.AutoscalerTags,
		GroupTags:      o.GroupTags,
		NodegroupTags:  o.NodegroupTags,
		SanitizeValues: o.SanitizeValues,
		VerifyNodeName: o.VerifyNodeName,
		ClusterID:      strings.TrimSpace(o.ClusterID),
		StartupTaint:   o.StartupTaint,
		StartupTimeout: o.StartupTimeout,
		ResyncPeriod:   o.ResyncPeriod,
		DryRun:         o.DryRun,
	}}
	found.Add(fmt.Sprintf("--%s: %q", policy.FlagStartupTaint, o.StartupTaint), keys.CheckStartupTaint(o.StartupTaint))
	if strings.Contains(o.ClusterID, "${") {
		found.Add(fmt.Sprintf("--%s: %q", policy.FlagClusterID, o.ClusterID), errors.New("this variable has not been substituted; run the values through flux envsubst first, or write the ID"))
	}
	var err error
	p.MaxDisruption, err = policy.ParseLimit(o.MaxDisruption)
	found.Add(fmt.Sprintf("--%s: %q", policy.FlagMaxDisruption, o.MaxDisruption), err)
	p.MaxPoolDisruption, err = policy.ParseLimit(o.MaxPoolDisruption)
	found.Add(fmt.Sprintf("--%s: %q", policy.FlagMaxPoolDisruption, o.MaxPoolDisruption), err)
	if o.StartupTimeout < 0 {
		found.Add("--"+policy.FlagStartupTimeout, errors.New("must not be negative"))
	}
	if o.ResyncPeriod != 0 && o.ResyncPeriod < time.Second {
		found.Add("--"+policy.FlagResyncPeriod, errors.New("must be 0, or at least 1s"))
	}
	if strings.TrimSpace(strings.Join(o.TaggerResources, "")) == "" {
		found.Add("--"+policy.FlagTaggerResources, errors.New("must name at least one of instance, volume and network-interface"))
	}
	if o.file == nil && o.ConfigFile != "" {
		found.Add("--"+policy.FlagConfig, o.readPolicy(o.ConfigFile))
	}
	if o.file != nil {
		p.addFile(&found, *o.file, o.facts)
	}
	p.GroupTags = p.GroupTags || p.AutoscalerTags
	p.ReadsAttachments = p.HasTags()
	p.Index(o.facts)
	p.checkInstanceTags(&found)
	p.warnOfTagsFromTheRecord()
	p.warnOfChangingEntries()
	if len(found) > 0 {
		return nil, found
	}
	if o.TaggerIsOff {
		p.InstanceTags, p.Inherited, p.ReadsAttachments = nil, nil, false
		p.Index(o.facts)
	}
	p.Warnings = p.warnings
	return &p.Policy, nil
}

// parseFlagList ignores spaces around entries, empty entries and repeats.
func parseFlagList[T any](found *Problems, flag string, entries []string, parse func(string) (T, error)) []T {
	var parsed []T
	var seen []string
	for _, entry := range entries {
		if entry = strings.TrimSpace(entry); entry == "" || slices.Contains(seen, entry) {
			continue
		}
		seen = append(seen, entry)
		if value, err := parse(entry); err != nil {
			found.Add(fmt.Sprintf("--%s: %q", flag, entry), err)
		} else {
			parsed = append(parsed, value)
		}
	}
	return parsed
}

// parseImport parses TAG or TAG=NAME. A tag key may itself hold '='.
func parseImport(entry string) (policy.Import, error) {
	tag, name := entry, entry
	if i := strings.LastIndex(entry, "="); i >= 0 {
		tag, name = strings.TrimSpace(entry[:i]), strings.TrimSpace(entry[i+1:])
	}
	if tag == "" {
		return policy.Import{}, errors.New("the tag key is empty; write TAG or TAG=NAME")
	}
	label := keys.Namespace + strings.TrimPrefix(name, keys.Namespace)
	if keys.CheckKey(label) != nil {
		return policy.Import{}, fmt.Errorf("%q is not a valid label key; write %s=NAME, with a NAME of letters, digits, '-', '_' or '.'", label, tag)
	}
	return policy.Import{Tag: tag, Label: label}, nil
}

// PrefixForms says how to write a Prefix, for error messages.
const PrefixForms = "write a domain, a key, or the start of a key and a star"

func parseAdopted(entry string) (keys.Prefix, error) {
	prefix, err := keys.ParsePrefix(entry)
	if err != nil {
		return keys.Prefix{}, fmt.Errorf("%w (%s)", err, PrefixForms)
	}
	return prefix, nil
}
