package labeler

import (
	"fmt"
	"testing"
	"time"
)

func TestRepairsBackOffAndRecover(t *testing.T) {
	var f fight
	var delays []time.Duration
	now := time.Now()
	for range 80 {
		delay := max(0, f.delay(now))
		now, delays = now.Add(delay), append(delays, delay)
		f.repaired(now)
	}
	if got, want := fmt.Sprint(delays[:6], delays[79]), "[0s 0s 0s 1s 2s 4s] 5m0s"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	now = now.Add(truce + time.Second)
	if f.delay(now) > 0 || f.repaired(now) != 1 || f.delay(now) > 0 {
		t.Errorf("a truce did not end the fight: %+v", f)
	}
}
