package plugin

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/rollout"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/wanted"
)

func newPlanCommand(o *options) *cobra.Command {
	var files []string
	var selector string
	var onlyChanges, withExitCode bool
	cmd := &cobra.Command{
		Use:   "plan [NODE...]",
		Short: "Show what would change on each Node",
		Long: `Show what would change on each Node, and compare the disruptions with the limit.
That count leaves out what is already used of the limit.

Each row is a tag or a rule's entry. Its result is add, change, remove or unchanged, or
else says why it is not applied. explain gives the detail.

In JSON, empty fields are left out of these:
  nodes         node, instance, unknown, identityMismatch, record, entries
  entries       tag, tagValue, rule, ruleName, resource, kind, target, old, result, detail, owner
  disruptions   nodes, limit, poolLimit, allowed, poolsOver, pauses, toApprove

With -f it needs neither the cluster nor AWS, and plans each instance as a joining Node,
without cost tags. If the policy needs more, it names the command whose output is missing.
A --query may select whole instances. Prefer JSON for a large account: YAML takes more
memory, and may have only 256 MiB and 1,000 fields in an object.`,
		Example: `  kubectl node-labeler plan --changes --values values.yaml
  aws ec2 describe-instances | kubectl node-labeler plan -f - --node-labeler-config=policy.yaml`,
		ValidArgsFunction: o.completeNodes,
		RunE: func(cmd *cobra.Command, names []string) error {
			s, subjects, err := o.readSubjects(cmd, files, names, selector)
			if err != nil {
				return err
			}
			doc := planDocument{Nodes: []nodeReport{}}
			for _, subject := range subjects {
				doc.Nodes = append(doc.Nodes, reportOn(s.policy, subject))
			}
			doc.Disruptions = disruptionsOf(doc.Nodes, s.rollout.Under(rollout.LimitsOf(s.policy)).Limits, len(names) > 0 || selector != "")
			sum := summarize(doc)
			if len(doc.rows()) == 0 {
				note(cmd, fmt.Sprintf("Nothing to plan: no tag or rule is selected on any of %d Nodes.", len(subjects)))
			}
			if onlyChanges {
				doc = doc.withoutUnchanged()
			}
			if err := o.output.print(cmd.OutOrStdout(), doc); err != nil {
				return err
			}
			for _, text := range sum.notes(doc.Disruptions, o.policy.ApprovedChanges) {
				note(cmd, text)
			}
			if withExitCode && sum.changing+sum.unknown+sum.mismatched > 0 {
				return exitCode(2)
			}
			return nil
		},
	}
	cmd.Flags().StringArrayVarP(&files, "filename", "f", nil,
		"Plan offline from the JSON or YAML output of aws ec2 describe-instances; - is standard input. Repeat it to add the output of the other commands that the facts need. A file may have up to 1 GiB and 32 levels.")
	cmd.Flags().BoolVar(&onlyChanges, "changes", false, "Leave out what is unchanged.")
	cmd.Flags().BoolVar(&withExitCode, "exit-code", false, "Exit with 2 if anything would change, or any Node is unknown or fails the identity check.")
	addSelectorFlag(cmd, &selector)
	return cmd
}

func (o *options) readSubjects(cmd *cobra.Command, files, names []string, selector string) (session, []subject, error) {
	if len(files) == 0 {
		s, origin, err := o.connect(cmd)
		if err != nil {
			return session{}, nil, err
		}
		subjects, err := s.readLive(names, selector)
		if err == nil {
			note(cmd, origin)
		}
		return s, subjects, err
	}
	if len(names) > 0 || selector != "" {
		return session{}, nil, errors.New("-f plans for every instance in the file; leave out Node names and --selector")
	}
	p, _, err := o.load(cmd)
	if err != nil {
		return session{}, nil, err
	}
	subjects, err := readOffline(cmd, p, files)
	return session{policy: p}, subjects, err
}

// summary counts the Nodes of a plan, and its changes by action.
type summary struct {
	nodes, changing, unknown, mismatched int
	// owned counts the Nodes that have a key with each Owner.
	owned   map[wanted.Owner]int
	changes map[keys.Action]int
}

func summarize(doc planDocument) summary {
	s := summary{nodes: len(doc.Nodes), changes: map[keys.Action]int{}, owned: map[wanted.Owner]int{}}
	for _, r := range doc.Nodes {
		if r.Unknown != "" || slices.ContainsFunc(r.Entries, func(e entry) bool { return e.Result == resultUnknown }) {
			s.unknown++
		}
		if slices.ContainsFunc(r.Entries, entry.isChange) {
			s.changing++
		}
		if r.Identity != "" {
			s.mismatched++
		}
		for _, owner := range []wanted.Owner{wanted.Theirs, wanted.Adopted} {
			if slices.ContainsFunc(r.Entries, func(e entry) bool { return e.Owner == owner }) {
				s.owned[owner]++
			}
		}
		for _, e := range r.Entries {
			s.changes[keys.Action(e.Result)]++
		}
	}
	return s
}

func (s summary) String() string {
	return fmt.Sprintf("%d of %d Nodes would change: %d to add, %d to change, %d to remove. Unknown Nodes: %d.",
		s.changing, s.nodes, s.changes[keys.Add], s.changes[keys.Update], s.changes[keys.Remove], s.unknown)
}

func (s summary) notes(d *disruptions, approved []string) []string {
	notes := []string{s.String()}
	if s.mismatched > 0 {
		notes = append(notes, fmt.Sprintf("Nodes that fail the identity check, and so would get no new labels: %d.", s.mismatched))
	}
	if n := s.owned[wanted.Adopted]; n > 0 {
		notes = append(notes, fmt.Sprintf("Nodes on which keys would be adopted: %d.", n))
	}
	if n := s.owned[wanted.Theirs]; n > 0 {
		notes = append(notes, fmt.Sprintf("Nodes on which a planned key is someone else's, and so would outlive its tag: %d. See nodeLabeler.adopt.", n))
	}
	if d != nil {
		notes = append(append(notes, d.String()), pasteNotes(withEntriesInForce(d.ToApprove, approved))...)
	}
	return notes
}

func (d planDocument) withoutUnchanged() planDocument {
	kept := planDocument{Nodes: []nodeReport{}, Disruptions: d.Disruptions}
	for _, r := range d.Nodes {
		r.Entries = slices.DeleteFunc(r.Entries, func(e entry) bool { return e.Result == resultUnchanged && e.Owner != wanted.Adopted })
		if len(r.Entries) > 0 || r.Unknown != "" || r.Identity != "" {
			kept.Nodes = append(kept.Nodes, r)
		}
	}
	return kept
}

func addSelectorFlag(cmd *cobra.Command, selector *string) {
	cmd.Flags().StringVarP(selector, "selector", "l", "", "Only the Nodes that match this label selector.")
}
