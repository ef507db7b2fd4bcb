package labeler

import (
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/rollout"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/status"
)

// What a first install gives the running Nodes is no mistake, so it leaves no notes. Otherwise values that
// were lost within the hour would take all of it away again, as an undo. An install can pause, and so
// outlast its leader. The status then says that it is unfinished, and the next leader carries it on.

// install is how far one Node has come with the first install.
type install struct {
	// wasBare is set if the Node was running, and had nothing of the labeler's, when this leader first saw it.
	wasBare bool
	// isDone is set once the Node has had all that was planned for it.
	isDone bool
}

// isOwed reports whether the Node is still to get the install, if that is unfinished. handover may be nil.
func (i install) isOwed(name string, handover *status.Handover) bool {
	if i.isDone {
		return false
	}
	return i.wasBare || handover != nil && handover.Halfway.Has(rollout.DigestOf(name))
}

// FoundLabelledNodes is part of status.Labeler.
func (c *Controller) FoundLabelledNodes() bool { return c.foundLabelled.Load() }

// isInstallOverLocked reports whether every Node has had the install, apart from those that cannot be
// read or written. If no Node has been planned, as when a right is missing, the install has yet to begin.
func (c *Controller) isInstallOverLocked() bool {
	return c.hasPlanned.Load() && c.owedInstall == 0
}
