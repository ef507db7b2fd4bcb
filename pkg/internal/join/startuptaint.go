package join

import "time"

// standingTime is how long a key must have been in use before a rollback can return to it.
const standingTime = time.Hour

// KeyInUse says since when the startup taint has had this key. Since is zero if the key
// dates from the first install.
type KeyInUse struct {
	Key   string    `json:"key"`
	Since time.Time `json:"since,omitzero"`
}

// StartupTaint is the history of the startup taint's key. A Node that is older than the
// key may have a real taint of that name.
type StartupTaint struct {
	KeyInUse
	// Former is the key to which a rollback would return.
	Former KeyInUse `json:"former,omitzero"`
}

// SwitchedTo returns the history once a leader has started with this key.
func (s StartupTaint) SwitchedTo(key string, now time.Time) StartupTaint {
	next := StartupTaint{KeyInUse: KeyInUse{Key: key, Since: now}, Former: s.Former}
	switch s.Key {
	case key:
		return s
	case "":
		next.Since = time.Time{}
		return next
	}
	if key == s.Former.Key {
		next.KeyInUse, next.Former = s.Former, KeyInUse{}
	}
	// A key that was soon given up was probably a mistake, and gains no standing by it.
	if now.Sub(s.Since) > standingTime {
		next.Former = s.KeyInUse
	}
	return next
}
