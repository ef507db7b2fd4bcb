package plugin

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/wanted"
)

func newPlanCommand(o *options) *cobra.Command {
	var files []string
	var selector string
	var onlyChanges, withExitCode, check bool
	cmd := &cobra.Command{
		Use:   "plan [NODE...]",
		Short: "Show what would change on each Node",
		Long: `Show what would change on each Node, whether the labeler would pause, and which
workloads would be hurt. It also names the rules that apply to no Node, and the IAM
actions that the running configuration does not need. -o markdown prints all of that for
a pull request, grouped by change.

Each row is a tag or a rule's entry. Its result is add, change, remove or unchanged, or
else says why it is not applied. explain gives the detail.

In JSON, empty fields are left out of these:
  nodes         node, instance, unknown, identityMismatch, record, entries
  entries       tag, tagValue, rule, ruleName, resource, kind, target, old, result, detail, owner
  disruptions   nodes, limit, poolLimit, allowed, used, poolsOver, pauses, toApprove
  hurt          change, kind, namespace, name, effect, nodes
The fields unchecked, idle, newActions, newActionsUnknown and notGiven are left out if
there is nothing to report.

With -f it needs neither the cluster nor AWS, and leaves out cost tags. If the files have
Nodes from kubectl get -o json, it plans those. Otherwise it plans each instance as a
joining Node. If the policy needs more, it names the command whose output is missing.
A --query may select whole instances. Prefer JSON for a large account: YAML takes more
memory, and may have only 16 MiB and 1,000 fields in an object.`,
		Example: `  kubectl node-labeler plan --changes --values values.yaml
  kubectl node-labeler plan --check -o markdown --values values.yaml
  aws ec2 describe-instances | kubectl node-labeler plan -f - --node-labeler-config=policy.yaml`,
		ValidArgsFunction: o.completeNodes,
		RunE: func(cmd *cobra.Command, names []string) error {
			s, subjects, err := o.readSubjects(cmd, files, names, selector)
			if err != nil {
				return err
			}
			doc := planDocument{Nodes: []nodeReport{}}
			for _, subject := range subjects {
				doc.Nodes = append(doc.Nodes, reportOn(s.policy, subject).inWordsOf(wordingOf(cmd)))
			}
			doc.review = s.review(subjects, doc.Nodes, scope{isPart: len(names) > 0 || selector != "", givesVerdict: check || o.output == formatMarkdown})
			sum := summarize(doc)
			if err := o.printPlan(cmd, doc, sum, onlyChanges); err != nil {
				return err
			}
			objections := doc.objections(sum)
			if check && o.output != formatMarkdown {
				note(cmd, verdictOf(objections))
			}
			if check && len(objections) > 0 || withExitCode && sum.changing+sum.unknown+sum.mismatched > 0 {
				return exitCode(2)
			}
			return nil
		},
	}
	cmd.Flags().BoolVar(&check, "check", false, "Exit with 2 if the labeler would pause, a workload would be hurt, something could not be checked, "+
		"a Node is unknown or fails the identity check, or there is no Node to plan.")
	cmd.Flags().StringArrayVarP(&files, "filename", "f", nil,
		"Plan offline from the JSON or YAML output of aws ec2 describe-instances; - is standard input. Repeat it to add the output of the other commands that the facts need, and the JSON that kubectl get prints for Nodes, pods, DaemonSets, PersistentVolumes and the status. A file may have up to 512 MiB, 16 million values and 32 levels, and all files together 250,000 objects.")
	cmd.Flags().BoolVar(&onlyChanges, "changes", false, "Leave out what is unchanged.")
	cmd.Flags().BoolVar(&withExitCode, "exit-code", false, "Exit with 2 if anything would change, or any Node is unknown or fails the identity check.")
	addSelectorFlag(cmd, &selector)
	return cmd
}

func (o *options) printPlan(cmd *cobra.Command, doc planDocument, sum summary, onlyChanges bool) error {
	if o.output == formatMarkdown {
		return printMarkdown(cmd.OutOrStdout(), doc, sum, o.policy.ApprovedChanges, wordingOf(cmd))
	}
	if !slices.ContainsFunc(doc.Nodes, func(r nodeReport) bool { return len(r.rowEntries()) > 0 }) {
		note(cmd, fmt.Sprintf("Nothing to plan: no tag or rule is selected on any of %d Nodes.", len(doc.Nodes)))
	}
	if onlyChanges {
		doc = doc.withoutUnchanged()
	}
	if err := o.output.print(cmd.OutOrStdout(), doc); err != nil {
		return err
	}
	notes := append([]string{sum.String()}, sum.notes()...)
	for _, f := range append([]finding{{"Why keys would go", grouped(doc.Nodes, whyRemoved)}}, doc.findings()...) {
		if len(f.lines) > 0 {
			notes = append(notes, f.heading+":")
		}
		for _, line := range f.lines {
			notes = append(notes, "  "+line)
		}
	}
	for _, text := range append(notes, doc.Disruptions.notes(o.policy.ApprovedChanges, wordingOf(cmd))...) {
		note(cmd, text)
	}
	return nil
}

func verdictOf(objections []string) string {
	if len(objections) == 0 {
		return "The check passes."
	}
	return "The check fails: " + strings.Join(objections, "; ") + "."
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
	p, _, err := o.read(cmd)
	if err != nil {
		return session{}, nil, err
	}
	return readOffline(cmd, p, files)
}

// summary counts the Nodes of a plan, and its changes by action.
type summary struct {
	nodes, instances, changing, unknown, mismatched int
	// owned counts the Nodes that have a key with each Owner.
	owned   map[wanted.Owner]int
	changes map[keys.Action]int
}

func summarize(doc planDocument) summary {
	s := summary{nodes: len(doc.Nodes), changes: map[keys.Action]int{}, owned: map[wanted.Owner]int{}}
	for _, r := range doc.Nodes {
		if r.Instance != "" {
			s.instances++
		}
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

func (s summary) notes() (notes []string) {
	if s.mismatched > 0 {
		notes = append(notes, fmt.Sprintf("Nodes that fail the identity check, and so would get no new labels: %d.", s.mismatched))
	}
	if n := s.owned[wanted.Adopted]; n > 0 {
		notes = append(notes, fmt.Sprintf("Nodes on which keys would be adopted: %d.", n))
	}
	if n := s.owned[wanted.Theirs]; n > 0 {
		notes = append(notes, fmt.Sprintf("Nodes on which a planned key is someone else's, and so would outlive its tag: %d. See nodeLabeler.adopt.", n))
	}
	return notes
}

func (d planDocument) withoutUnchanged() planDocument {
	kept := planDocument{Nodes: []nodeReport{}, review: d.review}
	for _, r := range d.Nodes {
		r.Entries = slices.DeleteFunc(r.Entries, entry.isUnchanged)
		if len(r.Entries) > 0 || r.Unknown != "" || r.Identity != "" {
			kept.Nodes = append(kept.Nodes, r)
		}
	}
	return kept
}

func addSelectorFlag(cmd *cobra.Command, selector *string) {
	cmd.Flags().StringVarP(selector, "selector", "l", "", "Only the Nodes that match this label selector.")
}
