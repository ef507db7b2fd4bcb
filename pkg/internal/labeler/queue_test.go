package labeler

import (
	"slices"
	"testing"
)

func TestHeldNodesAreServedFirst(t *testing.T) {
	held := map[string]bool{"held": true}
	queue := newQueue(func(name string) bool { return held[name] })
	defer queue.ShutDown()
	for _, name := range []string{"running", "held later", "held"} {
		queue.Add(name)
	}
	held["held later"] = true
	queue.Add("held later")

	var got []string
	for queue.Len() > 0 {
		name, _ := queue.Get()
		got = append(got, name)
	}
	if want := []string{"held", "held later", "running"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
