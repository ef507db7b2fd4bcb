package status

import (
	"encoding/json"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/plan"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/rollout"
)

// oneCount has the fields in which releases up to 0.2 kept a single count for every kind of disruption.
type oneCount struct {
	Disrupted map[rollout.Digest]time.Time `json:"disrupted"`
	Raised    bool                         `json:"raised"`
	// UndoFrom is the time of the oldest change that could be undone when the last pause
	// began. ResumedAt is when that pause ended.
	UndoFrom  time.Time `json:"undoFrom"`
	ResumedAt time.Time `json:"resumedAt"`
}

// migrate fills in the State from a status of such a release. Nobody knows of which kind its
// disruptions were, so they count for each.
func migrate(text string, state *rollout.State) error {
	if len(state.Counts) > 0 {
		return nil
	}
	var earlier struct {
		Rollout oneCount `json:"rollout"`
	}
	if err := json.Unmarshal([]byte(text), &earlier); err != nil {
		return err
	}
	old := earlier.Rollout
	if !old.UndoFrom.IsZero() {
		pause := rollout.Pause{From: old.UndoFrom.Add(rollout.UndoTime)}
		if !state.IsPaused() {
			pause.To = old.ResumedAt
		}
		state.Pauses = []rollout.Pause{pause}
	}
	if len(old.Disrupted)+len(state.Waiting) == 0 {
		return nil
	}
	count := rollout.Count{Disrupted: map[rollout.Digest]int64{}, Waiting: sets.KeySet(state.Waiting), LimitRaised: old.Raised}
	for node, since := range old.Disrupted {
		count.Disrupted[node] = since.Unix()
	}
	state.Counts = map[plan.Disruption]rollout.Count{}
	for _, kind := range plan.Disruptions {
		state.Counts[kind] = count
	}
	return nil
}
