package plugin

import (
	"context"
	"maps"
	"slices"
	"strings"

	"k8s.io/client-go/kubernetes"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/awsapi"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/facts"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/rules"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/tagger"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/tagger/tagplan"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/wanted"
)

// readResourceTags reads the tags of the resources that resourcesOf lists for each instance.
func readResourceTags(ctx context.Context, client *awsapi.Client, subjects []subject, resourcesOf func(subject) []tagplan.Resource) error {
	all := map[string]map[string]string{}
	var attached []string
	for i, s := range subjects {
		if s.instance != nil {
			subjects[i].resourceTags, all[string(s.instance.ID)] = all, s.instance.Tags
			attached = append(attached, tagplan.AttachedIDs(resourcesOf(s))...)
		}
	}
	tags, err := client.ResourceTags(ctx, attached)
	if err != nil {
		return awsError(client, err)
	}
	maps.Copy(all, tags)
	return nil
}

// readPodLabels fills in each subject's pod labels. It stores a failure in the subjects
// and goes on, since only some tags depend on pods.
func readPodLabels(ctx context.Context, kube kubernetes.Interface, p *policy.Policy, subjects []subject) {
	for i := range subjects {
		subjects[i].podLabels = map[string]string{}
	}
	for _, key := range p.PodLabels() {
		label := tagger.PodLabel{Key: key, Client: kube.CoreV1(), ChangedAll: func() {}}
		_, err := label.List(ctx)
		for i, s := range subjects {
			if value, running := label.Take(s.node.Name); running {
				s.podLabels[key] = value
			} else if err != nil {
				subjects[i].podsErr = err
			}
		}
	}
}

// taggerEntries returns the tagger's changes and problems, and apart from those the
// tags that need nothing done.
func taggerEntries(p *policy.Policy, s subject) (due, atRest []entry) {
	record, known := tagplan.ReadRecord(p, s.node)
	if !known {
		return []entry{{Kind: keys.Tag, Result: resultNotWritten, Detail: newerRecord}}, nil
	}
	sources := tagplan.Sources{Node: s.node, Instance: s.instance, PodLabels: map[string]string{}, PodsUnread: s.podsErr != nil}
	maps.Copy(sources.PodLabels, record.PodLabels)
	maps.Copy(sources.PodLabels, s.podLabels)
	gaps := s.gaps.In(p, (*facts.Source).FeedsTags)
	for _, gap := range gaps {
		due = append(due, entry{Kind: keys.Tag, Result: resultUnknown, Detail: gap.Error()})
	}
	if s.podsErr != nil {
		due = append(due, entry{Kind: keys.Tag, Result: resultUnknown, Detail: s.podsErr.Error()})
	}

	for _, resource := range tagplan.Resources(p, s.instance) {
		result := tagplan.ForResource(p, tagplan.Input{Sources: sources, Resource: resource, Actual: s.resourceTags[resource.ID], Claims: record.Claims[resource.ID]})
		changes := tagChangeEntries(resource, result)
		for _, value := range result.Values {
			e := entry{Rule: joinFacts(value.Facts), Resource: resource.ID, Kind: keys.Tag, Target: value.Key}
			switch i := slices.IndexFunc(changes, func(c entry) bool { return c.key == value.Key }); {
			case i >= 0:
				changes[i].Rule = e.Rule
				continue
			case value.Presence == rules.Present:
				e.Target, e.Result = value.Key+"="+value.Value, resultUnchanged
			case value.Presence == rules.Unread:
				e.Result, e.Detail = string(wanted.Unread), "the tag stays as it is until its source can be read"
			default:
				e.Result, e.Detail = string(wanted.NoFact), "its source has no such value"
			}
			atRest = append(atRest, e)
		}
		for _, pattern := range p.Inherited {
			if resource.Type == policy.ResourceInstance && len(gaps) == 0 && len(result.Problems) == 0 &&
				!slices.ContainsFunc(result.Values, func(v tagplan.Value) bool { return pattern.Match(v.Key) }) {
				atRest = append(atRest, entry{Kind: keys.Tag, Target: pattern.Text, Result: string(wanted.NoMatch), Detail: "neither the group nor the node group has such a tag to inherit"})
			}
		}
		due = append(due, changes...)
		for _, problem := range result.Problems {
			due = append(due, entry{Resource: resource.ID, Kind: keys.Tag, Result: resultNotWritten, Detail: problem})
		}
	}
	return due, atRest
}

// tagChangeEntries returns one entry for each of the result's changes, in their order.
func tagChangeEntries(resource tagplan.Resource, result tagplan.Result) []entry {
	entries := entriesOf(nil, result.Changes)
	for i, change := range result.Changes {
		entries[i].Resource, entries[i].key = resource.ID, change.Key
		if _, restored := result.Restore[change.Key]; restored {
			entries[i].Detail = "the tag gets back the value that it had before the tagger wrote it"
		}
	}
	return entries
}

func joinFacts(facts []rules.Fact) string {
	names := make([]string, len(facts))
	for i, fact := range facts {
		names[i] = fact.String()
	}
	return strings.Join(slices.Compact(names), ", ")
}
