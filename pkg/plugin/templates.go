package plugin

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/facts"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/instances"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/machine"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/metrics"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/plugin/internal/forecast"
)

// tagsPerCall is the most that CreateOrUpdateTags takes.
const tagsPerCall = 25

func newTemplatesCommand(o *options) *cobra.Command {
	var clusterID string
	cmd := &cobra.Command{
		Use:   "templates [GROUP...]",
		Short: "Show the tags that cluster-autoscaler lacks to scale a group from zero",
		Long: `Show the node-template tags that cluster-autoscaler lacks for the labels and taints
that each Auto Scaling group's next Node would get. It writes nothing.

It gives a tag only where all of the group's instance types, subnets and purchase options
agree. The rest is unknown, as is what depends on a fact that exists only after launch.

-o json is input for aws autoscaling create-or-update-tags --cli-input-json. That takes 25
tags, so you may have to run it again. The autoscaler may not see new tags until it restarts
or its --node-info-cache-expire-time has passed. If the labeler reads autoscaler tags, they
also reach the group's running Nodes, so delete a tag when you change its rule.

Beside the labeler's rights, you need autoscaling:DescribeAutoScalingGroups and
DescribeLaunchConfigurations, and ec2:DescribeLaunchTemplateVersions, DescribeSubnets and
DescribeInstanceTypes.`,
		Example: `  kubectl node-labeler templates -o json >tags.json
  aws autoscaling create-or-update-tags --cli-input-json file://tags.json`,
		RunE: func(cmd *cobra.Command, names []string) error {
			s, origin, err := o.connectForGroups(cmd, clusterID)
			if err != nil {
				return err
			}
			doc, err := s.readTemplates(cmp.Or(clusterID, s.policy.ClusterID), names)
			if err != nil {
				return err
			}
			note(cmd, origin)
			if err := o.output.print(cmd.OutOrStdout(), doc); err != nil {
				return err
			}
			for _, text := range doc.notes(s.policy, o.output) {
				note(cmd, text)
			}
			return nil
		},
	}
	cmd.Flags().StringVar(&clusterID, "cluster-id", "", "The cluster whose groups to show. Defaults to the configuration's, then to the one that the Nodes' instances name.")
	return cmd
}

// connectForGroups needs no cluster if the command line has both a configuration and
// a cluster ID.
func (o *options) connectForGroups(cmd *cobra.Command, clusterID string) (s session, origin string, err error) {
	if !o.givesConfiguration(cmd) {
		return o.connect(cmd)
	}
	s.cmd = cmd
	if s.policy, s.aws, err = o.load(cmd); err == nil && cmp.Or(clusterID, s.policy.ClusterID) == "" {
		if s.kube, err = o.client(); err != nil {
			err = fmt.Errorf("%w; or name the cluster with --cluster-id", err)
		}
	}
	return s, "", err
}

// findCluster returns the one cluster that the Nodes' instances name, and their region.
func (s session) findCluster() (id, region string, err error) {
	s.policy = &policy.Policy{}
	subjects, err := s.readLive(nil, "")
	if err != nil {
		return "", "", err
	}
	ids := sets.New[string]()
	for _, subject := range subjects {
		if subject.instance != nil {
			ids.Insert(machine.ClustersIn(subject.instance.Tags)...)
			region = machine.RegionOf(subject.instance.Zone)
		}
	}
	if ids.Len() != 1 {
		return "", "", fmt.Errorf("the Nodes' instances name %d clusters %q; choose one with --cluster-id", ids.Len(), sets.List(ids))
	}
	return sets.List(ids)[0], region, nil
}

func (s session) readTemplates(clusterID string, names []string) (doc templatesDocument, err error) {
	if clusterID == "" {
		if clusterID, s.aws.FallbackRegion, err = s.findCluster(); err != nil {
			return doc, err
		}
	}
	ctx, progress := s.cmd.Context(), progressOf(s.cmd)
	defer progress.clear()
	client, err := s.aws.Connect(ctx, metrics.New())
	if err != nil {
		return doc, err
	}
	forecasts, err := facts.ReadForecasts(ctx, client, s.policy, clusterID, names, progress.show)
	if err != nil {
		return doc, awsError(client, err)
	}
	missing, all := sets.New(names...), facts.Answers{}
	for _, f := range forecasts {
		missing.Delete(f.Group)
		maps.Copy(all, f.Instances)
	}
	if missing.Len() > 0 {
		return doc, fmt.Errorf("the cluster %q has no Auto Scaling group %q in %s", clusterID, sets.List(missing)[0], client.Region)
	}
	if len(forecasts) == 0 {
		return doc, fmt.Errorf("no Auto Scaling group in %s has a tag that names the cluster %q", client.Region, clusterID)
	}
	snapshots, err := instances.ReadForecast(ctx, client, s.policy, all, progress.show)
	if err != nil {
		return doc, awsError(client, err)
	}
	return newTemplatesDocument(s.policy, forecasts, snapshots), nil
}

// templatesDocument is the input of CreateOrUpdateTags, so its JSON has no other field.
type templatesDocument struct {
	Tags []groupTag

	groups []groupTemplate
}

type groupTag struct {
	ResourceID        string `json:"ResourceId"`
	ResourceType      string
	Key, Value        string
	PropagateAtLaunch bool
}

type groupTemplate struct {
	name    string
	tags    []forecast.Tag
	unknown []forecast.Unknowable
}

func newTemplatesDocument(p *policy.Policy, forecasts []facts.Forecast, snapshots map[machine.InstanceID]instances.Snapshot) templatesDocument {
	doc := templatesDocument{Tags: []groupTag{}}
	for _, f := range forecasts {
		group, failure := groupTemplate{name: f.Group}, f.Err
		var variants []*machine.Instance
		for _, id := range slices.Sorted(maps.Keys(f.Instances)) {
			snapshot := snapshots[machine.InstanceID(id)]
			if variants = append(variants, snapshot.Current); snapshot.Current == nil {
				failure = snapshot.Err
			}
		}
		if failure != nil {
			group.unknown = []forecast.Unknowable{{Cause: "the group", Detail: failure.Error()}}
		} else {
			group.tags, group.unknown = forecast.Templates(p, f.Tags, variants)
		}
		for _, tag := range group.tags {
			// A new tag does not propagate, since instance metadata tags forbid its '/'.
			doc.Tags = append(doc.Tags, groupTag{
				ResourceID: f.Group, ResourceType: "auto-scaling-group", Key: tag.Key, Value: tag.Value, PropagateAtLaunch: slices.Contains(f.Propagated, tag.Key),
			})
		}
		doc.groups = append(doc.groups, group)
	}
	doc.Tags = doc.Tags[:min(len(doc.Tags), tagsPerCall)]
	return doc
}

func (d templatesDocument) rows() [][]string {
	var rows [][]string
	for _, group := range d.groups {
		for _, tag := range group.tags {
			result := string(tag.Action)
			if tag.Action == keys.Update {
				result += fmt.Sprintf(" from %q", tag.Old)
			}
			rows = append(rows, []string{group.name, tag.Cause, strings.TrimPrefix(tag.Key, policy.NodeTemplatePrefix) + "=" + tag.Value, result})
		}
		for _, u := range group.unknown {
			rows = append(rows, []string{group.name, u.Cause, "-", "unknown: " + u.Detail})
		}
	}
	if len(rows) == 0 {
		return nil
	}
	return slices.Insert(rows, 0, []string{"GROUP", "SOURCE", "NODE-TEMPLATE TAG", "RESULT"})
}

// notes has the summary, and what the output's format has no place for.
func (d templatesDocument) notes(p *policy.Policy, output format) []string {
	var notes []string
	var missing, unknown int
	for _, group := range d.groups {
		missing, unknown = missing+len(group.tags), unknown+len(group.unknown)
		for _, u := range group.unknown {
			if output != formatTable {
				notes = append(notes, fmt.Sprintf("unknown: %s: %s: %s", group.name, u.Cause, u.Detail))
			}
		}
	}
	if missing > len(d.Tags) && output != formatTable {
		notes = append(notes, fmt.Sprintf("warning: one call takes %d tags, so this has only the first of %d; apply it, and run this again", tagsPerCall, missing))
	}
	if missing > 0 && p.AutoscalerTags {
		notes = append(notes, "warning: --"+policy.FlagAutoscalerTags+" is on, so each of these tags will apply to all of its group's Nodes, "+
			"running ones too, whether or not its rule matches them; delete the tag when you change or delete the rule")
	}
	if missing > 0 {
		notes = append(notes, "cluster-autoscaler goes by a group's last real Node, so it may not see new tags until it restarts or its --node-info-cache-expire-time has passed.")
	}
	if missing == 0 {
		return append(notes, fmt.Sprintf("Nothing is missing. Groups: %d. Unknown before launch: %d.", len(d.groups), unknown))
	}
	return append(notes, fmt.Sprintf("Tags to write: %d. Groups: %d. Unknown before launch: %d.", missing, len(d.groups), unknown))
}
