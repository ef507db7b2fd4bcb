package rollout

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
)

// These bound the State that is stored, whatever changes and whatever kubelets write.
const (
	summarySize      = 10
	maxChangeLength  = 500
	maxEntriesLength = 4000
	namedUnread      = 5
)

// summarize says what the waiting Nodes wait for, for people to read.
func (s State) summarize(r round) (summary []WaitingChange, toApprove, unread []string) {
	var edits []policy.Edit
	counts := map[string]int{}
	for node := range s.Waiting {
		asked := r.requests[node]
		if len(asked.disruptions) == 0 {
			unread = append(unread, r.census.members[node].Name)
			continue
		}
		verdicts := asked.verdicts(s, r.now)
		for _, d := range asked.disruptions {
			if verdicts.of(d.kind) == paused {
				counts[shortened(d.String())]++
				edits = append(edits, policy.EditOf(d.Change))
			}
		}
	}
	if len(unread) > 0 {
		// Until a Node has been read, the last leader's summary is the only word on what it waits for.
		for _, line := range s.Summary {
			change := shortened(line.Change)
			counts[change] = max(counts[change], min(counts[change]+len(unread), line.Nodes))
		}
		for _, entry := range s.ToApprove {
			if edit, err := policy.ParseApproval(entry); err == nil {
				edits = append(edits, edit)
			}
		}
	}
	slices.Sort(unread)
	return commonest(counts), firstEntries(policy.EntriesFor(edits)), unread[:min(len(unread), namedUnread)]
}

func commonest(counts map[string]int) (summary []WaitingChange) {
	changes := slices.SortedFunc(maps.Keys(counts), func(x, y string) int { return cmp.Or(counts[y]-counts[x], cmp.Compare(x, y)) })
	for _, change := range changes[:min(len(changes), summarySize)] {
		summary = append(summary, WaitingChange{Change: change, Nodes: counts[change]})
	}
	return summary
}

func firstEntries(entries []string) []string {
	size := 0
	for i, entry := range entries {
		size += len(entry)
		if size > maxEntriesLength {
			return entries[:i]
		}
	}
	return entries
}

func shortened(change string) string {
	if len(change) <= maxChangeLength {
		return change
	}
	return strings.ToValidUTF8(change[:maxChangeLength-len("…")], "") + "…"
}
