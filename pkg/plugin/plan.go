package plugin

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/plan"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
)

func newPlanCommand(o *options) *cobra.Command {
	var files []string
	var selector string
	var onlyChanges, withExitCode bool
	cmd := &cobra.Command{
		Use:   "plan [NODE...]",
		Short: "Show what would change on each Node",
		Example: `  kubectl node-labeler plan --changes --values values.yaml
  aws ec2 describe-instances | kubectl node-labeler plan -f - --node-labeler-config=policy.yaml`,
		ValidArgsFunction: o.completeNodes,
		RunE: func(cmd *cobra.Command, names []string) error {
			p, subjects, err := o.readSubjects(cmd, files, names, selector)
			if err != nil {
				return err
			}
			doc := planDocument{Nodes: []nodeReport{}}
			for _, s := range subjects {
				doc.Nodes = append(doc.Nodes, reportOn(p, s))
			}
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
			note(cmd, sum.String())
			if withExitCode && sum.changing+sum.unknown > 0 {
				return exitCode(2)
			}
			return nil
		},
	}
	cmd.Flags().StringArrayVarP(&files, "filename", "f", nil,
		"Plan offline from the JSON or YAML output of aws ec2 describe-instances; - is standard input. Repeat it to add the output for subnets, instance types, zones, Auto Scaling groups or node groups. A file may have up to 1 GiB and 32 levels.")
	cmd.Flags().BoolVar(&onlyChanges, "changes", false, "Leave out what is unchanged.")
	cmd.Flags().BoolVar(&withExitCode, "exit-code", false, "Exit with 2 if anything would change, or any Node is unknown.")
	addSelectorFlag(cmd, &selector)
	return cmd
}

func (o *options) readSubjects(cmd *cobra.Command, files, names []string, selector string) (*policy.Policy, []subject, error) {
	if len(files) == 0 {
		s, origin, err := o.connect(cmd)
		if err != nil {
			return nil, nil, err
		}
		subjects, err := s.readLive(names, selector)
		if err == nil {
			note(cmd, origin)
		}
		return s.policy, subjects, err
	}
	if len(names) > 0 || selector != "" {
		return nil, nil, errors.New("-f plans for every instance in the file; leave out Node names and --selector")
	}
	p, _, err := o.load(cmd)
	if err != nil {
		return nil, nil, err
	}
	subjects, err := readOffline(cmd, p, files)
	return p, subjects, err
}

// summary counts the Nodes of a plan, and its changes by action.
type summary struct {
	nodes, changing, unknown int
	changes                  map[plan.Action]int
}

func summarize(doc planDocument) summary {
	s := summary{nodes: len(doc.Nodes), changes: map[plan.Action]int{}}
	for _, r := range doc.Nodes {
		if r.Unknown != "" || slices.ContainsFunc(r.Entries, func(e entry) bool { return e.Result == resultUnknown }) {
			s.unknown++
		}
		if slices.ContainsFunc(r.Entries, entry.isChange) {
			s.changing++
		}
		for _, e := range r.Entries {
			s.changes[plan.Action(e.Result)]++
		}
	}
	return s
}

func (s summary) String() string {
	return fmt.Sprintf("%d of %d Nodes would change: %d to add, %d to change, %d to remove. Unknown Nodes: %d.",
		s.changing, s.nodes, s.changes[plan.Add], s.changes[plan.Update], s.changes[plan.Remove], s.unknown)
}

func (d planDocument) withoutUnchanged() planDocument {
	kept := planDocument{Nodes: []nodeReport{}}
	for _, r := range d.Nodes {
		r.Entries = slices.DeleteFunc(r.Entries, func(e entry) bool { return e.Result == resultUnchanged })
		if len(r.Entries) > 0 || r.Unknown != "" {
			kept.Nodes = append(kept.Nodes, r)
		}
	}
	return kept
}

func addSelectorFlag(cmd *cobra.Command, selector *string) {
	cmd.Flags().StringVarP(selector, "selector", "l", "", "Only the Nodes that match this label selector.")
}
