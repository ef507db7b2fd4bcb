package plugin

import (
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/awsapi"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/tagger"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/tagger/tagplan"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/wanted"
)

// untagging is the removal of the tagger's tags for one Node.
type untagging struct {
	entries []entry
	writes  []*tagger.Write
	// undone has the claims that the writes undo, by resource ID.
	undone map[string]tagplan.Claims
	// obstacle says why some tags stay. The Node's record then stays too, for another try.
	obstacle string
}

// untagAll returns an untagging for each Node that has a record of the tagger's, by
// name. With confirm, it carries them out.
func (s session) untagAll(found []v1.Node, confirm bool) (map[string]*untagging, error) {
	ctx, progress := s.cmd.Context(), progressOf(s.cmd)
	defer progress.clear()
	recorded := slices.DeleteFunc(slices.Clone(found), func(node v1.Node) bool { return node.Annotations[policy.TagRecordAnnotation] == "" })
	// The records may list volumes and interfaces, whatever the policy tags now.
	s.policy.ReadsAttachments = true
	subjects, client, err := s.readInstances(recorded, progress.show)
	if err != nil || client == nil {
		return nil, err
	}
	if err := readResourceTags(ctx, client, subjects, func(subject subject) []tagplan.Resource {
		record, _ := tagplan.ReadRecord(s.policy, subject.node)
		return slices.DeleteFunc(tagplan.AllResources(subject.instance), func(r tagplan.Resource) bool { return len(record.Claims[r.ID]) == 0 })
	}); err != nil {
		return nil, err
	}

	all := map[string]*untagging{}
	var writes []*tagger.Write
	for _, subject := range subjects {
		all[subject.node.Name] = planUntagging(s.policy, subject)
		writes = append(writes, all[subject.node.Name].writes...)
	}
	if confirm {
		progress.show("Removing tags", 0, 0)
		_ = tagger.Send(ctx, client, writes) // Each write has its own failures.
		for _, u := range all {
			u.noteFailures()
		}
	}
	return all, nil
}

func planUntagging(p *policy.Policy, s subject) *untagging {
	record, known := tagplan.ReadRecord(p, s.node)
	switch {
	case !known:
		return &untagging{obstacle: newerRecord}
	case s.unknown != nil:
		return &untagging{obstacle: s.unknown.Error()}
	case s.instance == nil:
		return &untagging{}
	}
	if err := wanted.CheckIdentity(p, s.node.Name, s.instance); err != nil {
		return &untagging{obstacle: err.Error()}
	}

	u := &untagging{undone: map[string]tagplan.Claims{}}
	for _, resource := range tagplan.AllResources(s.instance) {
		for _, key := range record.Doubted[resource.ID] {
			// A kubelet could have put any of its instance's tags into a record that has no seal.
			u.obstacle = fmt.Sprintf("the record names the tag %q on %s, but has no seal to prove it; give the flags or --values that the tagger wrote it under", key, resource.ID)
		}
		u.undone[resource.ID] = record.Claims[resource.ID]
		result := tagplan.Undo(record.Claims[resource.ID], s.resourceTags[resource.ID])
		u.entries, u.writes = append(u.entries, tagChangeEntries(resource, result)...), append(u.writes, tagger.WritesOf(resource, result)...)
	}
	return u
}

func (u *untagging) noteFailures() {
	for _, w := range u.writes {
		for i, e := range u.entries {
			if err := w.Failures[e.key]; err != nil && e.Resource == w.Resource.ID {
				u.obstacle = err.Error() + awsapi.RemedyFor(err)
				u.entries[i].Result, u.entries[i].Old, u.entries[i].Detail = resultNotWritten, "", u.obstacle
			}
		}
	}
}
