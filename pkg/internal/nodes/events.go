package nodes

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/metrics"
)

// Reason is the reason of an Event on a Node.
type Reason string

// The reasons are part of the product's interface. All but DryRun and NodeChanged are Warnings.
const (
	TagSkipped           Reason = "TagSkipped"
	TagBlocked           Reason = "TagBlocked"
	NodeIdentityMismatch Reason = "NodeIdentityMismatch"
	LabelsPending        Reason = "LabelsPending"
	StartupTimeout       Reason = "StartupTimeout"
	LabelConflict        Reason = "LabelConflict"
	RecordTampered       Reason = "RecordTampered"
	TaggingFailed        Reason = "TaggingFailed"
	RolloutPaused        Reason = "RolloutPaused"
	TaintWeakened        Reason = "TaintWeakened"
	StartupTaintKept     Reason = "StartupTaintKept"
	NodeChanged          Reason = "NodeChanged"
	DryRun               Reason = "DryRun"
)

// maxMessageLength keeps an Event readable.
const maxMessageLength = 8 << 10

// Recorder takes the Events that are raised. It must not block.
type Recorder interface {
	Record(node *v1.Node, eventType string, reason Reason, message string)
}

// Events raises one Event for each problem of a Node, and does not repeat it while the
// problem lasts. A note is the text that describes one problem.
type Events struct {
	recorder Recorder
	metrics  *metrics.Metrics

	mu       sync.Mutex
	reported *States[map[topic][]string]
}

// topic keeps apart the two controllers' notes where they share a reason.
type topic struct {
	reason Reason
	kind   keys.Kind
}

// NewEvents returns Events that go to recorder.
func NewEvents(recorder Recorder, m *metrics.Metrics) *Events {
	// Prometheus sees no increase in a counter's first sample, so they start at 0.
	for _, reason := range []Reason{
		TagSkipped, TagBlocked, NodeIdentityMismatch, LabelsPending, StartupTimeout, LabelConflict, RecordTampered, TaggingFailed,
		RolloutPaused, TaintWeakened, StartupTaintKept,
	} {
		m.Warnings.WithLabelValues(string(reason))
	}
	for _, action := range []keys.Action{keys.Add, keys.Update, keys.Remove} {
		for _, kind := range []keys.Kind{keys.Label, keys.Annotation, keys.Taint} {
			m.Changes.WithLabelValues(string(kind), string(action))
		}
	}
	return &Events{
		recorder: recorder,
		metrics:  m,
		reported: NewStates[map[topic][]string](m.CacheEntries.WithLabelValues("events"), nil),
	}
}

// Set replaces the Node's notes under this reason, and raises one Event for those that are
// new. A call without notes clears the reason.
func (e *Events) Set(node *v1.Node, reason Reason, notes ...string) {
	e.Warn(node, reason, e.swap(node, topic{reason: reason}, notes)...)
}

// Warn raises one Event for problems that are already over, and leaves the Node's notes as they are.
func (e *Events) Warn(node *v1.Node, reason Reason, notes ...string) {
	if len(notes) > 0 {
		e.metrics.Warnings.WithLabelValues(string(reason)).Inc()
		e.recorder.Record(node, v1.EventTypeWarning, reason, messageOf(notes))
	}
}

// Warnings has the notes under each reason that only the labeler raises.
type Warnings struct {
	TagSkipped, TagBlocked, RecordTampered, TaintWeakened []string
	RolloutPaused, LabelsPending, LabelConflict           []string
	StartupTimeout, StartupTaintKept                      []string
}

// Replace makes these the Node's only Warnings from the labeler.
func (e *Events) Replace(node *v1.Node, w Warnings) {
	e.Set(node, TagSkipped, w.TagSkipped...)
	e.Set(node, TagBlocked, w.TagBlocked...)
	e.Set(node, RecordTampered, w.RecordTampered...)
	e.Set(node, TaintWeakened, w.TaintWeakened...)
	e.Set(node, RolloutPaused, w.RolloutPaused...)
	e.Set(node, LabelsPending, w.LabelsPending...)
	e.Set(node, LabelConflict, w.LabelConflict...)
	e.Set(node, StartupTimeout, w.StartupTimeout...)
	e.Set(node, StartupTaintKept, w.StartupTaintKept...)
}

// SetIdentity reports a failed identity check, or clears the report if mismatch is nil.
func (e *Events) SetIdentity(node *v1.Node, mismatch error) {
	if mismatch == nil {
		e.Set(node, NodeIdentityMismatch)
		return
	}
	e.Set(node, NodeIdentityMismatch, "The Node gets no new labels and its instance no tags: "+mismatch.Error())
}

// SetDryRun reports the changes that a dry run does not make. The labeler's go under
// keys.Label and the tagger's under keys.Tag.
func (e *Events) SetDryRun(logger klog.Logger, node *v1.Node, kind keys.Kind, changes []string) {
	fresh := e.swap(node, topic{reason: DryRun, kind: kind}, changes)
	for _, change := range fresh {
		logger.Info("Dry run: change not made", "node", klog.KObj(node), "change", change)
	}
	if len(fresh) > 0 {
		e.recorder.Record(node, v1.EventTypeNormal, DryRun, "Would "+messageOf(fresh))
	}
}

// Changed reports what was written to a running Node, each change with its cause.
func (e *Events) Changed(node *v1.Node, changes []keys.Change, causeOf func(keys.Change) string) {
	var notes []string
	for _, change := range changes {
		e.metrics.Changes.WithLabelValues(string(change.Kind), string(change.Action())).Inc()
		notes = append(notes, fmt.Sprintf("%s (%s)", change.Describe(), causeOf(change)))
	}
	if len(notes) > 0 {
		e.recorder.Record(node, v1.EventTypeNormal, NodeChanged, messageOf(notes))
	}
}

// EachWarning calls visit with the first note of each Warning that is still true.
func (e *Events) EachWarning(visit func(nodeName string, reason Reason, note string)) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.reported.Each(func(name string, reported *map[topic][]string) {
		for t, notes := range *reported {
			if t.reason != DryRun {
				visit(name, t.reason, notes[0])
			}
		}
	})
}

// Forget drops what was reported about a deleted Node.
func (e *Events) Forget(name string) {
	e.reported.Forget(name)
}

// swap stores the notes and returns those that were not there before.
func (e *Events) swap(node *v1.Node, t topic, notes []string) []string {
	e.mu.Lock()
	defer e.mu.Unlock()
	if len(notes) == 0 {
		e.clearLocked(node, t)
		return nil
	}
	reported := e.reported.For(node)
	if *reported == nil {
		*reported = map[topic][]string{}
	}
	before := (*reported)[t]
	(*reported)[t] = notes
	return slices.DeleteFunc(slices.Clone(notes), sets.New(before...).Has)
}

// clearLocked keeps no state for a Node without notes, nor any that an earlier Node of its name left.
func (e *Events) clearLocked(node *v1.Node, t topic) {
	reported := e.reported.Peek(node)
	if reported != nil {
		delete(*reported, t)
	}
	if reported == nil || len(*reported) == 0 {
		e.reported.Forget(node.Name)
	}
}

func messageOf(notes []string) string {
	length := 0
	for i, note := range notes {
		if length += len(note); length > maxMessageLength && i > 0 {
			return fmt.Sprintf("%s | and %d more; see kubectl node-labeler explain", strings.Join(notes[:i], " | "), len(notes)-i)
		}
	}
	return strings.Join(notes, " | ")
}
