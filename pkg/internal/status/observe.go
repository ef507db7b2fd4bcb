package status

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/awsapi"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/nodes"
)

// maxMessage bounds each text, in characters, since some quote what a kubelet wrote.
const maxMessage = 1000

// WarningsOf sums up the Warnings that are still true, by reason.
func WarningsOf(events *nodes.Events) []Warning {
	byReason := map[nodes.Reason]Warning{}
	events.EachWarning(func(nodeName string, reason nodes.Reason, note string) {
		w := byReason[reason]
		if w.Nodes++; w.Example == "" || nodeName < w.Example {
			w.Reason, w.Example, w.Message = reason, nodeName, fmt.Sprintf("%.*s", maxMessage, note)
		}
		byReason[reason] = w
	})
	return slices.SortedFunc(maps.Values(byReason), func(a, b Warning) int { return cmp.Compare(a.Reason, b.Reason) })
}

// CallsOf returns the health of the actions.
func CallsOf(health *awsapi.Health, actions []awsapi.Action) []Call {
	calls := make([]Call, len(actions))
	for i, action := range actions {
		called, err := health.Of(action)
		calls[i] = Call{Action: action, Called: called, Error: MessageOf(err)}
	}
	return calls
}

// MessageOf returns the error's text as the status keeps it, or "" for nil.
func MessageOf(err error) string {
	if err == nil {
		return ""
	}
	return fmt.Sprintf("%.*s", maxMessage, err)
}
