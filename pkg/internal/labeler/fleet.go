package labeler

import (
	"cmp"
	"time"

	"k8s.io/utils/clock"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/machine"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/plan"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/rollout"
)

// This file translates between the planner and the Brake, which do not know each other.

// readLag allows for a resync's calls, and for a restart.
const readLag = 30 * time.Second

// NewBrake returns the Brake for a policy.
func NewBrake(p *policy.Policy) *rollout.Brake {
	return rollout.New(rollout.Config{
		Limits: rollout.Limits{Limit: p.MaxDisruption, PoolLimit: p.MaxPoolDisruption},
		// The stored history takes an empty key for a first install, so the default goes by a built-in key.
		StartupTaint: cmp.Or(p.StartupTaint, keys.RegisteredHold),
		Lag:          p.ResyncPeriod + readLag, Clock: clock.RealClock{},
	})
}

// members is the rollout.Fleet.
type members struct{ *Controller }

func (m members) Wake(name string) { m.queue.Add(name) }

func (m members) Members() (all []rollout.Member) {
	for _, name := range m.Nodes.Names() {
		node := m.Nodes.Get(name)
		if node == nil {
			continue
		}
		id, isEC2 := machine.ParseProviderID(node.Spec.ProviderID)
		if !isEC2 {
			continue
		}
		member := rollout.Member{Name: name}
		if instance := m.Store.Peek(id); instance != nil {
			member.Pool, member.Read = instance.Pool(), true
		}
		all = append(all, member)
	}
	return all
}

// fleetOf is the plan.Fleet of one Node.
type fleetOf struct {
	brake *rollout.Brake
	name  string
}

func (f fleetOf) ApprovedAt(slot plan.Slot) time.Time {
	return f.brake.ApprovedAt(rollout.Key(slot))
}

func (f fleetOf) FollowsBack(change plan.Change, node plan.Follower) bool {
	return f.brake.FollowsBack(changeOf(change), rollout.Follower(node)) ||
		node.Changed.IsZero() && f.brake.IsExcused(f.name, string(change.Kind), change.Key)
}

func changeOf(change plan.Change) rollout.Change {
	return rollout.Change{Key: rollout.Key(change.Slot), From: string(change.From), To: string(change.To)}
}

func changesOf(changes []plan.Change) (converted []rollout.Change) {
	for _, change := range changes {
		converted = append(converted, changeOf(change))
	}
	return converted
}

func keysOf(slots []plan.Slot) (keys []rollout.Key) {
	for _, slot := range slots {
		keys = append(keys, rollout.Key(slot))
	}
	return keys
}
