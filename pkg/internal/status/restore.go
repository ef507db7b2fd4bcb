package status

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/rollout"
)

// restore hands the Brake what the last leader stored. configMap is nil if there is none.
func (w *Writer) restore(ctx context.Context, configMap *v1.ConfigMap) error {
	logger := klog.FromContext(ctx)
	state, origin := rollout.State{Installing: true}, rollout.Stored
	if configMap != nil {
		var err error
		state, err = stateIn(configMap)
		if err != nil {
			origin = rollout.Lost
			logger.Error(err, "The status cannot be read and is replaced, so an earlier pause is not known")
		}
	} else {
		logger.Info("There is no status yet, so no earlier disruption limit or pause is known")
		if w.Successor {
			origin = rollout.Lost
		}
	}

	if w.Brake.Limits == (rollout.Limits{}) && state.Limits == (rollout.Limits{}) {
		other, err := w.otherModesState(ctx)
		if err != nil {
			return err
		}
		if other.AreOn() {
			logger.Info("Taking the disruption limit from the other mode's status, as used up")
			state.Limits, state.LostAt, state.Installing = other.Limits, time.Now().Truncate(time.Second), false
		}
	}
	w.Brake.Restore(state, origin)
	return nil
}

// otherModesState is for a leader whose values were lost along with the mode that they set.
func (w *Writer) otherModesState(ctx context.Context) (rollout.State, error) {
	for _, name := range w.OtherModes {
		configMap, err := w.Client.CoreV1().ConfigMaps(w.Namespace).Get(ctx, name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
			continue
		}
		if err != nil {
			return rollout.State{}, fmt.Errorf("reading the other mode's status: %w", err)
		}
		// A damaged status still has its limits.
		if state, _ := stateIn(configMap); state.AreOn() {
			return state, nil
		}
	}
	return rollout.State{}, nil
}

// stateIn returns the Brake's state. If the status is damaged, it returns an error along with
// what has keys of its own.
func stateIn(configMap *v1.ConfigMap) (rollout.State, error) {
	s, err := Parse(configMap)
	state := s.Rollout
	if err != nil {
		// A damaged limit is empty.
		state.Limit, _ = policy.ParseLimit(configMap.Data[limitKey])
		state.PoolLimit, _ = policy.ParseLimit(configMap.Data[poolLimitKey])
	}
	if json.Unmarshal([]byte(configMap.Data[startupTaintKey]), &state.StartupTaint) != nil && err == nil {
		// An earlier release wrote the status, and its settings name its key.
		state.StartupTaint.Key = keys.RegisteredHold
		if key, set := s.Settings.Flags[policy.FlagStartupTaint]; set {
			state.StartupTaint.Key = strings.Join(key, "")
		}
	}
	return state, err
}

// dataOf returns the keys that the leader writes.
func dataOf(s Status) (map[string]string, error) {
	text, err := json.Marshal(s)
	if err != nil {
		return nil, err
	}
	startupTaint, err := json.Marshal(s.Rollout.StartupTaint)
	return map[string]string{
		statusKey: string(text), startupTaintKey: string(startupTaint),
		limitKey: string(s.Rollout.Limit), poolLimitKey: string(s.Rollout.PoolLimit),
	}, err
}
