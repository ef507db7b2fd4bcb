package keys

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

var taintValues = map[string]string{
	"gpu:NoSchedule":         "gpu NoSchedule",
	":NoSchedule":            " NoSchedule",
	"true:NO_SCHEDULE":       "true NoSchedule",
	"x:prefer_no_schedule":   "x PreferNoSchedule",
	"x:noexecute":            "x NoExecute",
	"a:b:NoSchedule":         "a:b NoSchedule",
	"runners":                "it has no effect",
	"":                       "it has no effect",
	"NoSchedule":             "write :NoSchedule",
	"x:NoSchedul":            `did you mean "NoSchedule"?`,
	"x:":                     "unknown effect",
	"x:NoSchedule,NoExecute": "unknown effect",
}

func TestTaintValues(t *testing.T) {
	for text, want := range taintValues {
		value, effect, err := ParseTaintValue(text)
		if got := fmt.Sprint(value, " ", effect); err == nil && got != want || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %q, %v; want %q", text, got, err, want)
		}
	}
}

// An effect is never guessed.
func FuzzTaintValue(f *testing.F) {
	for text := range taintValues {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		value, effect, err := ParseTaintValue(text)
		if IsTaintValue(text) != (err == nil) {
			t.Errorf("%q: IsTaintValue disagrees with the error %v", text, err)
		}
		if err != nil {
			return
		}
		spelt, ok := strings.CutPrefix(text, value+":")
		if !ok || !slices.Contains(effects, string(effect)) || !strings.EqualFold(strings.ReplaceAll(strings.TrimSpace(spelt), "_", ""), string(effect)) {
			t.Errorf("%q gave %q and %q", text, value, effect)
		}
	})
}
