package nodes

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/metrics"
)

type recorded []string

func (r *recorded) Record(_ *v1.Node, eventType string, reason Reason, message string) {
	*r = append(*r, fmt.Sprint(eventType, " ", reason, " ", message))
}

func TestEventsAreRaisedOncePerChange(t *testing.T) {
	var got recorded
	events := NewEvents(&got, metrics.New())
	node := &v1.Node{ObjectMeta: metav1.ObjectMeta{Name: "node", UID: "1"}}
	successor := &v1.Node{ObjectMeta: metav1.ObjectMeta{Name: "node", UID: "2"}}

	events.Set(node, TagSkipped, "a", "b")
	events.Set(node, TagSkipped, "a", "b")
	events.Set(node, TagSkipped, "b")
	events.Set(node, TagSkipped, "a", "b", "c")
	events.Set(node, TagBlocked, "a")
	events.Set(successor, TagBlocked, "a")

	want := recorded{"Warning TagSkipped a | b", "Warning TagSkipped a | c", "Warning TagBlocked a", "Warning TagBlocked a"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestNodeDoesNotInheritTheWarningsOfAnEarlierOneOfItsName(t *testing.T) {
	events := NewEvents(&recorded{}, metrics.New())
	events.Replace(&v1.Node{ObjectMeta: metav1.ObjectMeta{Name: "node", UID: "1"}}, Warnings{TagSkipped: []string{"a"}})
	events.Replace(&v1.Node{ObjectMeta: metav1.ObjectMeta{Name: "node", UID: "2"}}, Warnings{})
	events.EachWarning(func(name string, reason Reason, _ string) { t.Errorf("%s still has the Warning %s", name, reason) })
}

func TestNodeWhoseWarningsAreOverKeepsNoState(t *testing.T) {
	events := NewEvents(&recorded{}, metrics.New())
	node := &v1.Node{ObjectMeta: metav1.ObjectMeta{Name: "node", UID: "1"}}
	events.Replace(node, Warnings{TagSkipped: []string{"a"}})
	events.Replace(node, Warnings{})
	if state := events.reported.Peek(node); state != nil {
		t.Errorf("got the state %v", *state)
	}
}

func TestLongEventSaysWhatItLeftOut(t *testing.T) {
	var notes []string
	for i := range 100 {
		notes = append(notes, fmt.Sprintf("%01000d", i))
	}
	if message := messageOf(notes); len(message) > maxMessageLength+100 || !strings.Contains(message, "and 92 more") {
		t.Errorf("got %d bytes that end in %q", len(message), message[len(message)-80:])
	}
}
