package policy

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"
)

// Names of the flags, for messages that suggest one.
const (
	FlagAllowedPrefixes   = "node-labeler-allowed-prefixes"
	FlagDeniedPrefixes    = "node-labeler-denied-prefixes"
	FlagImportTags        = "node-labeler-import-tags"
	FlagAutoscalerTags    = "node-labeler-cluster-autoscaler-tags"
	FlagGroupTags         = "node-labeler-autoscaling-group-tags"
	FlagNodegroupTags     = "node-labeler-nodegroup-tags"
	FlagSanitizeValues    = "node-labeler-sanitize-values"
	FlagConfig            = "node-labeler-config"
	FlagResyncPeriod      = "node-labeler-resync-period"
	FlagStartupTaint      = "node-labeler-startup-taint"
	FlagStartupTimeout    = "node-labeler-startup-timeout"
	FlagVerifyNodeName    = "node-labeler-verify-node-name"
	FlagClusterID         = "node-labeler-cluster-id"
	FlagDryRun            = "node-labeler-dry-run"
	FlagMaxDisruption     = "node-labeler-max-disruption"
	FlagMaxPoolDisruption = "node-labeler-max-pool-disruption"
	FlagApprovedChanges   = "node-labeler-approved-changes"
	FlagAdopt             = "node-labeler-adopt"
	FlagTaggerLabels      = "instance-tagger-labels"
	FlagTaggerInherit     = "instance-tagger-inherit-tags"
	FlagTaggerResources   = "instance-tagger-resources"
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

	facts []FactSpec
	// file, if set, stands in for ConfigFile.
	file *source
}

// NewOptions returns the defaults. The policy file may refer to these facts.
func NewOptions(facts []FactSpec) *Options {
	return &Options{
		facts:           facts,
		ResyncPeriod:    time.Minute,
		VerifyNodeName:  true,
		TaggerResources: []string{string(ResourceInstance)},
	}
}

// AddLabelerFlags adds the --node-labeler-* flags.
func (o *Options) AddLabelerFlags(fs *pflag.FlagSet) {
	fs.StringSliceVar(&o.AllowedPrefixes, FlagAllowedPrefixes, o.AllowedPrefixes,
		"More tag keys to copy to labels as they are: a domain (example.com/), a key (team) or the start of a key (example.com/team-*). Also the grant for restricted keys, such as node-role.kubernetes.io/.")
	fs.StringSliceVar(&o.DeniedPrefixes, FlagDeniedPrefixes, o.DeniedPrefixes,
		"Label, annotation and taint keys never to set, written like the allowed prefixes. Beats every grant.")
	fs.StringSliceVar(&o.ImportTags, FlagImportTags, o.ImportTags,
		"Plain tags to import. TAG becomes the label "+Namespace+"TAG, and TAG=NAME becomes "+Namespace+"NAME.")
	fs.BoolVar(&o.AutoscalerTags, FlagAutoscalerTags, o.AutoscalerTags,
		"Honour cluster-autoscaler's node-template label and taint tags. Implies --"+FlagGroupTags+".")
	fs.BoolVar(&o.GroupTags, FlagGroupTags, o.GroupTags,
		"Also read the tags of the instance's Auto Scaling group. They beat the instance's own.")
	fs.BoolVar(&o.NodegroupTags, FlagNodegroupTags, o.NodegroupTags,
		"Also read the tags of the instance's EKS managed node group, where neither the instance nor its Auto Scaling group has the key.")
	fs.BoolVar(&o.SanitizeValues, FlagSanitizeValues, o.SanitizeValues,
		"Rewrite an invalid value (\"Data Platform\" becomes Data-Platform) instead of skipping it.")
	fs.StringVar(&o.ConfigFile, FlagConfig, o.ConfigFile,
		"Path of the policy file. Its lists add to those of the flags.")
	fs.DurationVar(&o.ResyncPeriod, FlagResyncPeriod, o.ResyncPeriod,
		"How often tags are read again. 0 reads them only when a Node is first seen.")
	fs.StringVar(&o.StartupTaint, FlagStartupTaint, o.StartupTaint,
		"Key of the taint with which a new Node is held until it is labelled. By default the key suits the Node's autoscaler.")
	fs.DurationVar(&o.StartupTimeout, FlagStartupTimeout, o.StartupTimeout,
		"Release a held Node unlabelled once it is this old. 0 holds it until it is labelled.")
	fs.BoolVar(&o.VerifyNodeName, FlagVerifyNodeName, o.VerifyNodeName,
		"Require a Node to be named after the private DNS name or ID of the instance that it claims to be.")
	fs.StringVar(&o.ClusterID, FlagClusterID, o.ClusterID,
		"The cluster whose tag each instance must have. It defaults to the cloud config's cluster ID and, in in-process mode, to the one in the tags of the controller's own instance.")
	fs.BoolVar(&o.DryRun, FlagDryRun, o.DryRun,
		"Report what would change; hold no Node, and set no label, taint or tag.")
	fs.StringVar(&o.MaxDisruption, FlagMaxDisruption, o.MaxDisruption,
		"Pause once this many running Nodes, or this percentage, have lost or changed a label, an annotation or a taint within 10 minutes. Leaving the flag out keeps the last limit, and 100% turns it off.")
	fs.StringVar(&o.MaxPoolDisruption, FlagMaxPoolDisruption, o.MaxPoolDisruption,
		"The same limit for each Auto Scaling group or Karpenter NodePool by itself. It too is kept when left out, and 100% turns it off.")
	fs.StringSliceVar(&o.ApprovedChanges, FlagApprovedChanges, o.ApprovedChanges,
		"Changes that pass the disruption limit, written as for kubectl label and kubectl taint: KEY-, KEY=VALUE, KEY=*, KEY=VALUE:EFFECT or KEY:EFFECT-.")
	fs.StringSliceVar(&o.Adopt, FlagAdopt, o.Adopt,
		"Keys to take over where a Node already has the planned value, so that they go with their tags. Written like the allowed prefixes. It grants no key.")
}

// AddTaggerFlags adds the --instance-tagger-* flags.
func (o *Options) AddTaggerFlags(fs *pflag.FlagSet) {
	fs.StringSliceVar(&o.TaggerLabels, FlagTaggerLabels, o.TaggerLabels,
		"Node labels to copy to tags, each as LABEL or LABEL=TAGKEY.")
	fs.StringSliceVar(&o.TaggerInherit, FlagTaggerInherit, o.TaggerInherit,
		"Keys of the tags to copy from the Auto Scaling group, or else from the EKS managed node group. In a key, * stands for any text and ? for one character.")
	fs.StringSliceVar(&o.TaggerResources, FlagTaggerResources, o.TaggerResources,
		"What to tag: any of instance, volume (those it was launched with) and network-interface (its primary one).")
}

// Load checks the flags and the policy file. Its error is a Problems.
func (o *Options) Load() (*Policy, error) {
	var found Problems
	p := &Policy{
		Allowed:        parseFlagList(&found, FlagAllowedPrefixes, o.AllowedPrefixes, ParsePrefix),
		Denied:         parseFlagList(&found, FlagDeniedPrefixes, o.DeniedPrefixes, ParsePrefix),
		Approved:       parseFlagList(&found, FlagApprovedChanges, o.ApprovedChanges, ParseApproval),
		Adopted:        parseFlagList(&found, FlagAdopt, o.Adopt, parseAdopted),
		Imports:        parseFlagList(&found, FlagImportTags, o.ImportTags, parseImport),
		InstanceTags:   parseFlagList(&found, FlagTaggerLabels, o.TaggerLabels, parseTaggerLabel),
		Inherited:      parseFlagList(&found, FlagTaggerInherit, o.TaggerInherit, parseTagPattern),
		Resources:      parseFlagList(&found, FlagTaggerResources, o.TaggerResources, parseResourceType),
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
	}
	found.add(fmt.Sprintf("--%s: %q", FlagStartupTaint, o.StartupTaint), checkStartupTaint(o.StartupTaint))
	var err error
	p.MaxDisruption, err = ParseLimit(o.MaxDisruption)
	found.add(fmt.Sprintf("--%s: %q", FlagMaxDisruption, o.MaxDisruption), err)
	p.MaxPoolDisruption, err = ParseLimit(o.MaxPoolDisruption)
	found.add(fmt.Sprintf("--%s: %q", FlagMaxPoolDisruption, o.MaxPoolDisruption), err)
	if o.StartupTimeout < 0 {
		found.add("--"+FlagStartupTimeout, errors.New("must not be negative"))
	}
	if o.ResyncPeriod != 0 && o.ResyncPeriod < time.Second {
		found.add("--"+FlagResyncPeriod, errors.New("must be 0, or at least 1s"))
	}
	if strings.TrimSpace(strings.Join(o.TaggerResources, "")) == "" {
		found.add("--"+FlagTaggerResources, errors.New("must name at least one of instance, volume and network-interface"))
	}
	if o.file == nil && o.ConfigFile != "" {
		found.add("--"+FlagConfig, o.readPolicy(o.ConfigFile))
	}
	if o.file != nil {
		p.addFile(&found, *o.file, o.facts)
	}
	p.GroupTags = p.GroupTags || p.AutoscalerTags
	p.ReadsAttachments = p.HasTags()
	p.index(o.facts)
	p.markChangingEntries()
	p.checkInstanceTags(&found)
	p.warnOfTagsFromTheRecord()
	p.warnOfChangingEntries()
	if len(found) > 0 {
		return nil, found
	}
	return p, nil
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
			found.add(fmt.Sprintf("--%s: %q", flag, entry), err)
		} else {
			parsed = append(parsed, value)
		}
	}
	return parsed
}
