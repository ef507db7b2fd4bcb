package plugin

import (
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/nodes"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/rollout"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/status"
)

func TestStatusOfALargeFleetFitsOneScreen(t *testing.T) {
	s := status.Status{
		Release:  status.Release{Labeler: true},
		Nodes:    map[status.NodeState]int{status.Labelled: 500, status.Paused: 4500},
		Rollout:  status.Rollout{State: rollout.State{Limits: rollout.Defaults, Waiting: map[rollout.Digest]rollout.Digest{}}},
		Warnings: []status.Warning{{Reason: nodes.TagSkipped, Nodes: 5000, Example: "a", Message: "tag \x1b[2J" + strings.Repeat("x", 256)}},
	}
	for i := range 4500 {
		s.Rollout.Waiting[rollout.DigestOf(fmt.Sprint(i))] = ""
	}
	for i := range 10 {
		s.Rollout.Summary = append(s.Rollout.Summary, rollout.WaitingChange{Change: fmt.Sprintf(`remove label "example.com/%d=x"`, i), Nodes: 450})
	}
	var out strings.Builder
	if err := formatTable.print(&out, newOverview([]status.Found{{Status: s}}, "")); err != nil || hasControl(out.String()) || strings.Count(out.String(), "\n") > 24 {
		t.Fatalf("got %v and:\n%s", err, out.String())
	}
	for line := range strings.Lines(out.String()) {
		if utf8.RuneCountInString(line) > 100 {
			t.Errorf("this line is too wide: %s", line)
		}
	}
}

func TestStatusShowsEveryReleaseAndAnyFlag(t *testing.T) {
	tagger := status.Found{Namespace: "costs", Name: "a"}
	tagger.Tagger, tagger.Settings.Flags = true, map[string][]string{"x": {"1"}, "--": nil}
	labeler := status.Found{Namespace: "kube-system", Name: "b"}
	labeler.Labeler, labeler.Rollout.Waiting = true, map[rollout.Digest]rollout.Digest{"a": "b"}
	for _, found := range [][]status.Found{{tagger, labeler}, {labeler, tagger}} {
		var out strings.Builder
		doc := newOverview(found, "")
		err := formatTable.print(&out, doc)
		if text := out.String(); err != nil || len(doc.Attention) != 1 || strings.Count(text, "Controller:") != 2 || !strings.Contains(text, "--x=1") {
			t.Errorf("got %v and:\n%s", err, text)
		}
	}
}
