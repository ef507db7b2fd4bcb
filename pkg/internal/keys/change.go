package keys

import "fmt"

// Action is what a Change does.
type Action string

// These are the ways in which a Slot can change.
const (
	Add    Action = "add"
	Update Action = "change"
	Remove Action = "remove"
)

// Change takes a Slot from one Value to another.
type Change struct {
	Slot
	From, To Value
}

// IsNoOp reports whether the Slot stays as it is.
func (c Change) IsNoOp() bool { return c.From == c.To }

// Action says what the Change does.
func (c Change) Action() Action {
	switch {
	case c.To == Absent:
		return Remove
	case c.From == Absent:
		return Add
	default:
		return Update
	}
}

// Target is the new label, taint or tag. For a removal, it is the old one.
func (c Change) Target() string {
	if c.Action() == Remove {
		return c.Holding(c.From.Text())
	}
	return c.Holding(c.To.Text())
}

// Old is the label, taint or tag that an Update replaces. It is empty for any other Action.
func (c Change) Old() string {
	if c.Action() != Update {
		return ""
	}
	return c.Holding(c.From.Text())
}

// String is a stored format, because an approval in the status is a hash of such lines.
func (c Change) String() string {
	return fmt.Sprintf("%s %s %q", c.Action(), c.Kind, c.Target())
}

// Describe is String with the old value too.
func (c Change) Describe() string {
	if c.Action() != Update {
		return c.String()
	}
	return fmt.Sprintf("%s %s %q to %q", c.Action(), c.Kind, c.Old(), c.Target())
}
