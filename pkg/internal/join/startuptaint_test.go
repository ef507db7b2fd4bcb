package join

import (
	"testing"
	"time"
)

func TestStartupTaintKeyKeepsItsAgeThroughARollback(t *testing.T) {
	var s StartupTaint
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	for _, step := range []struct {
		key   string
		isNew bool
	}{{"ours", false}, {"ours", false}, {"oops", true}, {"other", true}, {"ours", false}, {"oops", true}} {
		now = now.Add(time.Minute)
		if s = s.SwitchedTo(step.key, now); s.Since.Equal(now) != step.isNew {
			t.Fatalf("%s is in use since %v", step.key, s.Since)
		}
	}
}
