package status

import (
	"cmp"
	"context"
	"encoding/json"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/join"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/rollout"
)

// Labeler is the controller that takes over from the last leader.
type Labeler interface {
	// FoundLabelledNodes reports whether some Node had a seal or a namespace label as this leader began.
	FoundLabelledNodes() bool
	// TakeOver must not block. It may be called again once more is known.
	TakeOver(Handover)
}

// NoLabeler stands in where a release runs only the tagger.
type NoLabeler struct{}

// FoundLabelledNodes returns false.
func (NoLabeler) FoundLabelledNodes() bool { return false }

// TakeOver does nothing.
func (NoLabeler) TakeOver(Handover) {}

// Handover is what the last leader left, apart from the Brake's state.
type Handover struct {
	// Unreachable is set while the API server does not hand the status out.
	Unreachable bool
	// Installing is set if this leader is to begin the first install, or to carry it on.
	Installing bool
	// Halfway has the Nodes that may have had only a part of that install, because of the limit.
	Halfway      sets.Set[rollout.Digest]
	StartupTaint join.StartupTaint
}

func (w *Writer) handOver(handover Handover) {
	if !handover.Unreachable {
		// The history takes an empty key for a first install, so the default goes by a built-in key.
		handover.StartupTaint = handover.StartupTaint.SwitchedTo(cmp.Or(w.StartupTaint, keys.RegisteredHold), now())
	}
	w.handover = &handover
	w.Labeler.TakeOver(handover)
}

// now is in whole seconds, as all stored times are.
func now() time.Time { return time.Now().Truncate(time.Second).UTC() }

// restore passes on what the last leader stored. configMap is nil if there is none.
func (w *Writer) restore(ctx context.Context, configMap *v1.ConfigMap) {
	logger := klog.FromContext(ctx)
	var stored Rollout
	var handover Handover
	isWhole := false
	if configMap == nil {
		logger.Info("There is no status yet, so no earlier disruption limit or pause is known")
	} else {
		s, err := Parse(configMap)
		if err != nil {
			logger.Error(err, "The status cannot be read and is replaced, so an earlier pause is not known")
			s.Rollout.Remembered = rememberedIn(configMap, rollout.Limits{})
		}
		stored, isWhole, handover.StartupTaint = s.Rollout, err == nil, startupTaintIn(configMap, s)
	}
	switch {
	case isWhole && stored.Installing:
		handover.Installing, handover.Halfway = true, stored.Nodes()
	case isWhole:
	case w.Labeler.FoundLabelledNodes():
		stored.LostAt = now()
	default:
		handover.Installing = true
	}
	w.Brake.Restore(stored.State)
	w.handOver(handover)
}

// startupTaintIn returns the history of the startup taint's key. s is empty if it is damaged.
func startupTaintIn(configMap *v1.ConfigMap, s Status) join.StartupTaint {
	var history join.StartupTaint
	if json.Unmarshal([]byte(configMap.Data[startupTaintKey]), &history) == nil || s.Version == 0 {
		return history
	}
	// Release 0.1 kept no history, but its settings name its key.
	history.Key = keys.RegisteredHold
	if key, set := s.Settings.Flags[policy.FlagStartupTaint]; set {
		history.Key = strings.Join(key, "")
	}
	return history
}

// dataOf returns the keys that the leader writes.
func dataOf(s Status, history join.StartupTaint) (map[string]string, error) {
	text, err := json.Marshal(s)
	if err != nil {
		return nil, err
	}
	startupTaint, err := json.Marshal(history)
	return map[string]string{
		statusKey: string(text), startupTaintKey: string(startupTaint),
		limitKey: string(s.Rollout.Remembered.Limit), poolLimitKey: string(s.Rollout.Remembered.PoolLimit),
	}, err
}
