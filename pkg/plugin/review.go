package plugin

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/awsapi"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/iam"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/machine"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/record"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/plugin/internal/explain"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/plugin/internal/impact"
)

// review is what a plan means for the fleet as a whole.
type review struct {
	// Disruptions is set if the configuration does not approve all that a plan would disrupt.
	Disruptions *disruptions  `json:"disruptions,omitempty"`
	Hurt        []impact.Harm `json:"hurt,omitempty"`
	// Unchecked says what could not be looked at.
	Unchecked []string `json:"unchecked,omitempty"`
	// Idle has the rules and entries that apply to no Node.
	Idle []entry `json:"idle,omitempty"`
	// NewActions has the IAM actions that the running configuration does not need.
	NewActions []awsapi.Action `json:"newActions,omitempty"`
	// NewActionsUnknown says why those cannot be told. Since they fail no check, nor does this.
	NewActionsUnknown string `json:"newActionsUnknown,omitempty"`
	// NotGiven counts the Nodes that have a key under adopt that nothing gives them, by key.
	NotGiven map[string]int `json:"notGiven,omitempty"`
}

// scope is what a plan is asked for.
type scope struct {
	// isPart is set if the subjects are not the whole fleet.
	isPart bool
	// givesVerdict is set if the plan is to say whether a change is safe.
	givesVerdict bool
}

// review takes a report for each subject.
func (s session) review(subjects []subject, reports []nodeReport, asked scope) review {
	r := review{Disruptions: disruptionsOf(reports, s, asked.isPart), NotGiven: map[string]int{}, Unchecked: s.unchecked}
	if asked.givesVerdict && s.saved != nil && len(s.saved.nodes) == 0 {
		r.Unchecked = append(r.Unchecked, "could not look at the running Nodes, which the files lack; add the output of kubectl get nodes -o json")
	}
	isFirstInstall := errors.Is(s.statusErr, errNoStatus) && !slices.ContainsFunc(subjects, func(s subject) bool { return record.IsLabelled(s.node) })
	switch {
	case r.Disruptions == nil:
	case asked.isPart:
		r.Unchecked = append(r.Unchecked, "could not compare a part of the Nodes with the limit")
	case s.statusErr != nil && !isFirstInstall:
		r.Unchecked = append(r.Unchecked, "could not look at what is used of the limit: "+s.statusErr.Error())
	}

	var nodes []impact.Node
	var instances []*machine.Instance
	for i, subject := range subjects {
		node := impact.Node{Node: subject.node}
		if subject.stage.MayHavePods() {
			node.Changes = reports[i].changes
		}
		if nodes = append(nodes, node); subject.instance != nil {
			instances = append(instances, subject.instance)
		}
		for _, key := range reports[i].notGiven {
			r.NotGiven[key]++
		}
	}
	if assessment := impact.New(nodes); assessment.IsNeeded() {
		for _, err := range s.addWorkloads(assessment) {
			r.Unchecked = append(r.Unchecked, err.Error())
		}
		r.Hurt = assessment.Harms()
	}
	if !asked.isPart {
		r.Idle = entriesOf(explain.Idle(s.policy, instances), nil)
	}
	if s.running != nil {
		r.NewActions = sets.List(actionsOf(s.policy).Difference(actionsOf(s.running)))
	} else if s.statusErr != nil && !isFirstInstall {
		r.NewActionsUnknown = s.statusErr.Error()
	}
	return r
}

func (s session) addWorkloads(assessment *impact.Assessment) []error {
	if s.saved != nil {
		return s.saved.addTo(assessment)
	}
	progress := progressOf(s.cmd)
	defer progress.clear()
	progress.show("Listing workloads", 0, 0)
	return assessment.AddCluster(s.cmd.Context(), s.kube)
}

func actionsOf(p *policy.Policy) sets.Set[awsapi.Action] {
	actions := sets.New[awsapi.Action]()
	for _, statement := range iam.Least(p, "aws", false).Statement {
		actions.Insert(statement.Action...)
	}
	return actions
}

// objections says why plan --check fails. It has none for a safe change.
func (r review) objections(sum summary) (reasons []string) {
	add := func(applies bool, reason string) {
		if applies {
			reasons = append(reasons, reason)
		}
	}
	add(r.Disruptions != nil && r.Disruptions.Pauses, "the labeler would pause")
	add(len(r.Hurt) > 0, "a workload would be hurt")
	add(len(r.Unchecked) > 0, "something could not be checked")
	add(sum.unknown > 0, "a Node is unknown")
	add(sum.mismatched > 0, "a Node fails the identity check")
	add(sum.instances == 0, "there is no EC2 Node to plan")
	return reasons
}

// finding is a heading with its lines. Only the lines may have text from the cluster or from AWS.
type finding struct {
	heading string
	lines   []string
}

// findings leaves out the headings that have no lines.
func (r review) findings() []finding {
	var hurt, idle, actions, notGiven []string
	for _, harm := range r.Hurt {
		hurt = append(hurt, fmt.Sprintf("%s: %s %s, on %s", harm.Change, harm.Workload, harm.Effect, countNodes(harm.Nodes)))
	}
	for _, e := range r.Idle {
		idle = append(idle, e.source()+": "+e.Detail)
	}
	for _, action := range r.NewActions {
		actions = append(actions, string(action))
	}
	if r.NewActionsUnknown != "" {
		actions = append(actions, "unknown without the running configuration: "+r.NewActionsUnknown)
	}
	for _, key := range slices.Sorted(maps.Keys(r.NotGiven)) {
		notGiven = append(notGiven, fmt.Sprintf("%s, on %s", key, countNodes(r.NotGiven[key])))
	}
	return slices.DeleteFunc([]finding{
		{"Workloads that would be hurt", hurt},
		{"Not checked", r.Unchecked},
		{"New IAM actions, which the labeler's role needs before you deploy", actions},
		{"Rules and entries that apply to no Node, each with the reason for one Node", idle},
		{"Keys under adopt that no tag or rule gives, so that they stay someone else's", notGiven},
	}, func(f finding) bool { return len(f.lines) == 0 })
}

// grouped has one line for all the Nodes for which describe gives the same text, the commonest
// first. It leaves out the entries for which that is empty.
func grouped(reports []nodeReport, describe func(entry) string) (lines []string) {
	counts, first := map[string]int{}, map[string]string{}
	for _, r := range reports {
		texts := sets.New[string]()
		for _, e := range r.rowEntries() {
			texts.Insert(describe(e))
		}
		for text := range texts.Delete("") {
			counts[text], first[text] = counts[text]+1, cmp.Or(first[text], r.Node)
		}
	}
	for _, text := range slices.SortedFunc(maps.Keys(counts), func(x, y string) int { return cmp.Or(counts[y]-counts[x], strings.Compare(x, y)) }) {
		who := countNodes(counts[text])
		if counts[text] == 1 {
			who = first[text]
		}
		lines = append(lines, who+": "+text)
	}
	return lines
}

// whyRemoved describes a removal with its cause, and no other entry.
func whyRemoved(e entry) string {
	if e.Result != string(keys.Remove) || e.Detail == "" {
		return ""
	}
	return e.yields() + ": " + e.Detail
}
