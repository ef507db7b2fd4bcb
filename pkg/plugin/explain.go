package plugin

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/join"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/plugin/internal/explain"
)

func newExplainCommand(o *options) *cobra.Command {
	return &cobra.Command{
		Use:   "explain NODE",
		Short: "Show the fate of each of a Node's tags and of each rule, and why it is held",
		Long: `Show what became of each of a Node's tags and of each rule, and why the Node is held.

  add, change, remove, unchanged   What the controller would do
  protected, denied, not allowed   The key is refused
  invalid ..., misspelt            The tag cannot be applied as it is written
  overridden                       A stronger source sets the same key
  would evict, weakened            A running Node gets no NoExecute taint
  left alone, lifecycle taint      The label or taint is someone else's to decide
  hint                             The tag only informs cluster-autoscaler
  identity mismatch                The Node fails the identity check
  not selected                     No setting reads the tag
  no match, no fact                A rule does not apply
  unread, unknown                  Something cannot be read from AWS
  not written                      The tagger cannot write the tag`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: o.completeNodes,
		RunE: func(cmd *cobra.Command, names []string) error {
			session, origin, err := o.connect(cmd)
			if err != nil {
				return err
			}
			subjects, err := session.readLive(names, "")
			if err != nil {
				return err
			}
			note(cmd, origin)
			p := session.policy
			s := subjects[0]
			doc := explanation{nodeReport: reportOn(p, s), read: s.instance != nil}
			if doc.read {
				doc.Entries = append(doc.Entries, doc.tagsAtRest...)
				doc.Entries = append(doc.Entries, entriesOf(slices.Concat(explain.Unmatched(p, s.instance), explain.Unselected(p, s.instance)), nil)...)
			}
			words := wordingOf(cmd)
			doc.Held, doc.nodeReport = words.of(whyHeld(p, s, doc.nodeReport)), doc.inWordsOf(words)
			return o.output.print(cmd.OutOrStdout(), doc)
		},
	}
}

type explanation struct {
	nodeReport
	// Held is empty for a Node that is open.
	Held string `json:"held,omitempty"`

	read bool
}

func whyHeld(p *policy.Policy, s subject, report nodeReport) string {
	cause := report.Unknown
	if report.staysHeld {
		cause = "it fails the identity check"
	}
	switch {
	case join.IsUninitialized(s.node):
		return "by the uninitialized taint, until a cloud controller manager initializes it; check that one runs with * in --controllers, and read its log"
	case !join.HasHold(p, s.node):
		return ""
	case cause != "":
		return fmt.Sprintf("by the taint %s, because %s; --%s would release it", join.HoldOn(p, s.node), cause, policy.FlagStartupTimeout)
	default:
		return fmt.Sprintf("by the taint %s, although it can be planned from here; check that the labeler runs, and see the Node's LabelsPending Event", join.HoldOn(p, s.node))
	}
}

func (e explanation) rows() [][]string {
	identity := "not checked"
	if e.Identity != "" {
		identity = "FAILED: " + e.Identity
	} else if e.read && e.Unknown == "" {
		identity = "passed"
	}
	rows := [][]string{
		{"Node:", e.Node},
		{"Instance:", cmp.Or(string(e.Instance), "none; the providerID names no EC2 instance")},
		{"Identity:", identity},
		{"Held:", cmp.Or(e.Held, "no")},
	}
	if e.Record != "" {
		rows = append(rows, []string{"Record:", string(e.Record)})
	}
	if e.Unknown != "" {
		rows = append(rows, []string{"Unknown:", e.Unknown})
	}
	if len(e.Entries) > 0 {
		rows = append(rows, nil, []string{"SOURCE", "TARGET", "RESULT", "DETAIL"})
	}
	for _, entry := range e.Entries {
		rows = append(rows, []string{entry.source(), entry.yields(), entry.result(), entry.Detail})
	}
	return rows
}
