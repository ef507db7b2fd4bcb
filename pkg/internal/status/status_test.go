package status

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/rollout"
)

// This is in users' clusters. It must never change.
const statusV1 = `{"version":1,"productVersion":"v0.1.0","mode":"standalone","labeler":true,"tagger":false,"region":"us-east-1","leader":"a_1",` +
	`"settings":{"flags":{"node-labeler-import-tags":["Team"]},"policyFile":"a2luZDo="},"nodes":{"labelled":1,"paused":1},` +
	`"warnings":[{"reason":"RolloutPaused","nodes":1,"example":"b","message":"text"}],"calls":[{"action":"ec2:DescribeInstances","called":true}],` +
	`"rollout":{"limit":"10%","disrupted":{"ca978112ca1b":"2026-01-02T03:04:05Z"},"waiting":{"3e23e8160039":"0123456789ab"},` +
	`"summary":[{"change":"text","nodes":1}],"approved":{"3e23e8160039":"0123456789ab"},"approvalTaken":"ID",` +
	`"excused":{"0123456789ab":"2026-01-02T03:04:05Z"},"refuge":"c","lostAt":"2026-01-02T03:04:05Z"}}`

func parse(text string) (Status, error) {
	return Parse(&v1.ConfigMap{Data: map[string]string{statusKey: text}})
}

func TestVersion1OpensWhole(t *testing.T) {
	s, err := parse(statusV1)
	if err != nil {
		t.Fatal(err)
	}
	// The one count has become one for each kind. Nothing needs the excuses and the refuge any more.
	const count = `{"disrupted":{"ca978112ca1b":1767323045},"waiting":{"3e23e8160039":{}}}`
	want := strings.NewReplacer(
		`"disrupted":{"ca978112ca1b":"2026-01-02T03:04:05Z"}`, `"counts":{"change":`+count+`,"mark":`+count+`,"revocation":`+count+`}`,
		`"excused":{"0123456789ab":"2026-01-02T03:04:05Z"},"refuge":"c",`, "").Replace(statusV1)
	if again, _ := json.Marshal(s); string(again) != want || s.Rollout.Remembered.Limit != "10%" || s.Rollout.Waiting[rollout.DigestOf("b")] == "" {
		t.Errorf("got %s", again)
	}
}

func TestStoredPauseStillStopsTheHour(t *testing.T) {
	noon := time.Date(2026, time.December, 1, 12, 0, 0, 0, time.UTC)
	for fields, want := range map[string]time.Duration{
		`"undoFrom":"2026-12-01T09:00:00Z","waiting":{"a":"b"}`:                3 * time.Hour,
		`"undoFrom":"2026-12-01T09:00:00Z","resumedAt":"2026-12-01T11:50:00Z"`: 170 * time.Minute,
		`"undoFrom":"2026-12-01T09:00:00Z","resumedAt":"2026-12-01T10:30:00Z"`: time.Hour,
	} {
		s, err := parse(`{"version":1,"rollout":{` + fields + `}}`)
		if got := noon.Sub(s.Rollout.UndoSpan(noon).From); err != nil || got != want {
			t.Errorf("%s: a change of %s ago can be undone (%v), want %s", fields, got, err, want)
		}
	}
}

func TestUnreadableStatusSaysWhy(t *testing.T) {
	if _, err := parse(`{"version":2,"nodes":[]}`); !errors.Is(err, ErrNewer) {
		t.Errorf("got %v", err)
	}
	for _, text := range []string{"", "{", "{}", `{"version":1,"rollout":{"limit":"lots"}}`} {
		if _, err := parse(text); err == nil || !strings.Contains(err.Error(), "damaged") {
			t.Errorf("%q: got %v", text, err)
		}
	}
}
