package tagger

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/aws/smithy-go"
)

func TestBatchFindsTheCulpritInFewCalls(t *testing.T) {
	var ids []string
	for i := range 1000 {
		ids = append(ids, fmt.Sprintf("i-%08x", i))
	}
	for name, test := range map[string]struct {
		code      string
		named     bool
		resources []int // none means all
		key       string
		maxCalls  int
	}{
		"missing, and named":         {code: "InvalidInstanceID.NotFound", named: true, resources: []int{0, 7, 999}, maxCalls: 2},
		"missing first, not named":   {code: "InvalidInstanceID.NotFound", resources: []int{0}, maxCalls: 22},
		"missing last, not named":    {code: "InvalidID", resources: []int{999}, maxCalls: 22},
		"one instance denied":        {code: "UnauthorizedOperation", resources: []int{123}, maxCalls: 25},
		"the probed instance denied": {code: "UnauthorizedOperation", resources: []int{0}, maxCalls: 6},
		"one key on one instance":    {code: "InvalidParameterValue", resources: []int{123}, key: "b", maxCalls: 25},
		"one key everywhere":         {code: "UnauthorizedOperation", key: "b", maxCalls: 12},
		"a tag policy":               {code: "TagPolicyViolation", key: "b", maxCalls: 12},
		"an unknown refusal":         {code: "SomethingNew", resources: []int{123}, key: "b", maxCalls: 25},
		"all three probes denied":    {code: "UnauthorizedOperation", resources: []int{0, 500, 999}, maxCalls: 11},
		"expired credentials":        {code: "RequestExpired", maxCalls: 1},
		"everything denied":          {code: "UnauthorizedOperation", maxCalls: 11},
		"throttled":                  {code: "RequestLimitExceeded", maxCalls: 1},
		"an outage":                  {code: "InternalError", maxCalls: 1},
	} {
		bad := func(id, key string) bool {
			return (test.key == "" || key == test.key) && (test.resources == nil || slices.ContainsFunc(test.resources, func(i int) bool { return ids[i] == id }))
		}
		calls, written := 0, map[string]bool{}
		b := newBatch(func(ids []string, tags map[string]string) error {
			calls++
			culprits := slices.DeleteFunc(slices.Clone(ids), func(id string) bool {
				return (tags["a"] == "" || !bad(id, "a")) && (tags["b"] == "" || !bad(id, "b"))
			})
			if len(culprits) > 0 {
				return &smithy.GenericAPIError{Code: test.code, Message: map[bool]string{true: strings.Join(culprits, ", ")}[test.named]}
			}
			for _, id := range ids {
				for key := range tags {
					written[id+key] = true
				}
			}
			return nil
		}, nil)
		b.write(ids, map[string]string{"a": "1", "b": "1"})

		if calls > test.maxCalls {
			t.Errorf("%s: made %d calls, want at most %d", name, calls, test.maxCalls)
		}
		for _, id := range ids {
			for _, key := range []string{"a", "b"} {
				if failed := b.failures[id][key] != nil; failed != bad(id, key) || failed == written[id+key] {
					t.Fatalf("%s: %s on %s: failed is %t, written is %t", name, key, id, failed, written[id+key])
				}
			}
		}
	}
}

func TestBatchBoundsItsSearch(t *testing.T) {
	var ids []string
	for i := range 1000 {
		ids = append(ids, fmt.Sprint(i))
	}
	calls, written := 0, 0
	b := newBatch(func(ids []string, _ map[string]string) error {
		calls++
		if slices.ContainsFunc(ids, func(id string) bool { return strings.HasSuffix(id, "7") }) {
			return &smithy.GenericAPIError{Code: "UnauthorizedOperation"}
		}
		written += len(ids)
		return nil
	}, nil)
	b.write(ids, map[string]string{"a": "1"})
	if calls > searchBudget+probes+1 || written == 0 || written+len(b.failures) != len(ids) {
		t.Errorf("made %d calls, wrote %d and failed %d", calls, written, len(b.failures))
	}
}
