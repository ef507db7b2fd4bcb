package plugin

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/facts"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/join"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/machine"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/plan"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/record"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/wanted"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/plugin/internal/explain"
)

// Results of an entry, beside the planner's verdicts and actions.
const (
	resultUnchanged  = "unchanged"
	resultNotWritten = "not written"
	resultUnknown    = "unknown"
	resultKept       = "kept"
)

const newerRecord = "a later release wrote its record, so this release leaves the Node alone"

// nodeReport is the plan for one Node.
type nodeReport struct {
	Node     string             `json:"node"`
	Instance machine.InstanceID `json:"instance,omitempty"`
	// Unknown says why nothing can be planned, and Identity why the check failed.
	Unknown  string       `json:"unknown,omitempty"`
	Identity string       `json:"identityMismatch,omitempty"`
	Record   record.State `json:"record,omitempty"`
	Entries  []entry      `json:"entries"`

	// staysHeld is set for a joining Node that the failed check keeps held.
	staysHeld bool
	// tagsAtRest has the entries for the tagger's tags that need no change. Only explain shows them.
	tagsAtRest []entry
	// disruptions has those that the configuration does not approve, and pool is the Node's pool.
	disruptions []plan.Step
	pool        string
	// changes has all that the labeler would do, and notGiven the keys under adopt that nothing gives.
	changes  []keys.Change
	notGiven []string
}

// entry is one tag or rule entry and its fate, or a change that has neither.
type entry struct {
	Tag      string    `json:"tag,omitempty"`
	TagValue string    `json:"tagValue,omitempty"`
	Rule     string    `json:"rule,omitempty"`
	RuleName string    `json:"ruleName,omitempty"`
	Resource string    `json:"resource,omitempty"`
	Kind     keys.Kind `json:"kind,omitempty"`
	Target   string    `json:"target,omitempty"`
	Old      string    `json:"old,omitempty"`
	Result   string    `json:"result"`
	Detail   string    `json:"detail,omitempty"`
	// Owner is set for an unchanged key that the labeler did not set.
	Owner wanted.Owner `json:"owner,omitempty"`

	// key is set for a change to one of the tagger's tags.
	key string
	// slot is set for a change that no tag or rule calls for.
	slot keys.Slot
}

func (e entry) source() string {
	if e.Tag != "" {
		return e.Tag + "=" + e.TagValue
	}
	return cmp.Or(wanted.Outcome{Source: e.Rule, RuleName: e.RuleName}.Origin(), "-")
}

func (e entry) yields() string {
	text := strings.TrimSpace(string(e.Kind) + " " + e.Target)
	if e.Resource != "" {
		text += " on " + e.Resource
	}
	return cmp.Or(text, "-")
}

func (e entry) result() string {
	switch {
	case e.Old != "":
		return e.Result + " from " + e.Old
	case e.Owner != wanted.Ours:
		return e.Result + ", " + string(e.Owner)
	default:
		return e.Result
	}
}

func (e entry) isUnchanged() bool { return e.Result == resultUnchanged && e.Owner != wanted.Adopted }

func (e entry) isChange() bool {
	return slices.Contains([]keys.Action{keys.Add, keys.Update, keys.Remove}, keys.Action(e.Result))
}

// reportOn plans for a subject.
func reportOn(p *policy.Policy, s subject) nodeReport {
	r := nodeReport{Node: s.node.Name, Entries: []entry{}}
	r.Instance, _ = machine.ParseProviderID(s.node.Spec.ProviderID)
	switch {
	case s.unknown != nil:
		r.Unknown = s.unknown.Error()
	case s.instance != nil:
		r.addPlan(p, s)
	case join.AwaitsProviderID(s.node):
		r.Unknown = "it has no providerID yet"
	default:
		r.Entries = entriesOf(nil, plan.Changes(plan.ForOtherNode(p, s.node)))
	}
	return r
}

// addPlan is for a subject whose instance has been read.
func (r *nodeReport) addPlan(p *policy.Policy, s subject) {
	// The one read is passed as both, to show the removals that a second read would confirm.
	want := wanted.For(p, s.node.Name, machine.Reads{Current: s.instance, Previous: s.instance})
	terms := plan.Terms{Policy: p, Stage: s.stage, Undo: s.undo}
	ledger := plan.ReadLedger(want, s.node, terms)
	r.pool, r.Record = s.instance.Pool(), ledger.State()
	if r.Record == record.Newer {
		r.Unknown = newerRecord
		return
	}
	steps := plan.Steps(want, ledger, s.node, terms)
	outcomes := plan.Outcomes(want, ledger, s.node, steps)
	if s.stage != join.Running && !p.DryRun && join.MustStayHeld(want, s.node) {
		r.staysHeld, r.Identity = true, "the Node stays held, because "+want.Identity.Error()
		r.Entries = entriesOf(slices.DeleteFunc(outcomes, func(o wanted.Outcome) bool { return o.Verdict == wanted.Applied }), nil)
		return
	}
	r.changes, r.notGiven = plan.Changes(steps), notGiven(p, want, plan.Edit(s.node, steps))
	r.Entries = entriesOf(outcomes, r.changes)
	for i, e := range r.Entries {
		if e.slot.Key != "" && want.Of(e.slot).Value == keys.Absent && e.Result != string(keys.Add) && s.stage == join.Running {
			r.Entries[i].Detail = explain.WhyGone(p, s.instance, outcomes, e.slot)
		}
	}
	for _, detail := range whyUndecided(p, s, want) {
		r.Entries = append(r.Entries, entry{Result: resultUnknown, Detail: detail})
	}
	r.disruptions = plan.Filter(steps, func(step plan.Step) bool { return step.Reason == plan.Disrupt })
	if want.Identity != nil {
		r.Identity = want.Identity.Error()
	} else if s.resourceTags != nil {
		s.node, _ = plan.Apply(s.node, ledger, steps)
		var due []entry
		due, r.tagsAtRest = taggerEntries(p, s)
		r.Entries = append(r.Entries, due...)
	}
}

// notGiven returns the keys under adopt that a Node keeps although nothing gives them.
func notGiven(p *policy.Policy, want *wanted.Node, planned *v1.Node) []string {
	var slots []keys.Slot
	for key := range planned.Labels {
		slots = append(slots, keys.LabelSlot(key))
	}
	for key := range planned.Annotations {
		slots = append(slots, keys.AnnotationSlot(key))
	}
	for _, taint := range planned.Spec.Taints {
		slots = append(slots, keys.TaintSlot(taint))
	}
	found := sets.New[string]()
	for _, slot := range slots {
		if w := want.Of(slot); p.Adopted.Match(slot.Key) && w.Value == keys.Absent && !w.Unknown {
			found.Insert(slot.Key)
		}
	}
	return sets.List(found)
}

// whyUndecided says why a plan leaves some keys as they are.
func whyUndecided(p *policy.Policy, s subject, want *wanted.Node) (details []string) {
	for _, gap := range s.gaps.In(p, (*facts.Source).FeedsRules) {
		details = append(details, gap.Error())
	}
	if len(details) > 0 || !want.HasUnread() {
		return details
	}
	for _, fact := range s.instance.Unread {
		if p.Changes(fact) && p.RulesUse(fact.Kind) {
			details = append(details, fmt.Sprintf("%s is unread for this instance, so the keys that depend on it stay as they are", fact))
		}
	}
	slices.Sort(details)
	return slices.Compact(details)
}

// entriesOf pairs each outcome with the change that it causes.
func entriesOf(outcomes []wanted.Outcome, changes []keys.Change) []entry {
	entries, changes := []entry{}, slices.Clone(changes)
	for _, o := range outcomes {
		e := entry{Tag: o.Source, TagValue: o.TagValue, Kind: o.Kind, Target: o.Target(), Result: string(o.Verdict), Detail: o.Detail}
		if o.FromRule {
			e.Tag, e.Rule, e.RuleName = "", o.Source, o.RuleName
		}
		if o.Verdict == wanted.Applied {
			e.Result, e.Owner = resultUnchanged, o.Owner
			if o.Owner == wanted.Theirs {
				e.Detail = "someone else set it, so it stays when its tag goes; nodeLabeler.adopt makes it the labeler's"
			}
			if i := slices.IndexFunc(changes, func(c keys.Change) bool { return c.Slot == o.Slot && c.To == keys.ValueOf(o.Value) }); i >= 0 {
				e.Result, e.Old = string(changes[i].Action()), changes[i].Old()
				changes = slices.Delete(changes, i, i+1)
			}
		}
		entries = append(entries, e)
	}
	for _, change := range changes {
		entries = append(entries, entry{Kind: change.Kind, Target: change.Target(), Old: change.Old(), Result: string(change.Action()), slot: change.Slot})
	}
	return entries
}

// planDocument is the output of plan and of cleanup.
type planDocument struct {
	Nodes []nodeReport `json:"nodes"`
	review
}

// rowEntries returns the Node's entries, after one for each reason why it cannot be planned as usual.
func (r nodeReport) rowEntries() (entries []entry) {
	if r.Unknown != "" {
		entries = append(entries, entry{Result: resultUnknown, Detail: r.Unknown})
	}
	if r.Identity != "" {
		entries = append(entries, entry{Result: string(wanted.IdentityMismatch), Detail: r.Identity})
	}
	return append(entries, r.Entries...)
}

func (d planDocument) rows() [][]string {
	var rows [][]string
	for _, r := range d.Nodes {
		for _, e := range r.rowEntries() {
			result := e.result()
			if e.Result == resultUnknown || e.Result == resultKept || e.Result == string(wanted.IdentityMismatch) && e.Target == "" {
				result += ": " + e.Detail
			}
			rows = append(rows, []string{r.Node, e.source(), e.yields(), result})
		}
	}
	if len(rows) == 0 {
		return nil
	}
	return slices.Insert(rows, 0, []string{"NODE", "SOURCE", "TARGET", "RESULT"})
}
