package plugin

import "testing"

func TestFencedTextCannotEndItsBlock(t *testing.T) {
	got := fenced([]string{"````", "a\n```\n@everyone <b>\x1b[2J"})
	if want := "`````text\n````\na\\n```\\n@everyone <b>\\x1b[2J\n`````\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
