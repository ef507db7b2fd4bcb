package instances

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/metrics"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/plan"
	"github.com/aws-node-labeler/aws-node-labeler/tests/fakeaws"
)

// following is a fixed set of followed instances.
type following []plan.InstanceID

func (f following) Instances() []plan.InstanceID { return slices.Clone(f) }

func (f following) Of(id plan.InstanceID) []string {
	if slices.Contains(f, id) {
		return []string{"node"}
	}
	return nil
}

// runStore returns a running store, and a channel with each read that it makes.
func runStore(t *testing.T, followed ...plan.InstanceID) (*Store, <-chan plan.InstanceID) {
	store, reads := NewStore(mustClient(t, ""), following(followed), 0, metrics.New()), make(chan plan.InstanceID, 10000)
	store.OnRead(func(id plan.InstanceID) { reads <- id })
	ctx, cancel := context.WithCancel(t.Context())
	var wg sync.WaitGroup
	wg.Go(func() { store.Run(ctx) })
	t.Cleanup(func() { cancel(); wg.Wait() })
	return store, reads
}

func TestConcurrentCallersShareCallsAndTheCache(t *testing.T) {
	aws := startAWS(t)
	ids := launch(aws, 100, fakeaws.Instance{})
	store, reads := runStore(t)
	var wg sync.WaitGroup
	for _, id := range slices.Concat(ids, ids) {
		wg.Go(func() {
			if snapshot, err := store.Await(t.Context(), id); !errors.Is(err, ErrSlow) && (err != nil || snapshot.Current.ID != id) {
				t.Errorf("%s: %+v, %v", id, snapshot, err)
			}
		})
	}
	wg.Wait()
	for range ids {
		<-reads
	}
	asked := 0
	for _, call := range firstAttempts(aws) {
		asked += len(call.IDs)
	}
	if calls := len(firstAttempts(aws)); calls > 20 || asked != len(ids) {
		t.Errorf("made %d calls for %d IDs in all", calls, asked)
	}
}

func TestRequestIsRetriedUntilItWorks(t *testing.T) {
	aws := startAWS(t)
	id := launch(aws, 1, fakeaws.Instance{VisibleAt: time.Now().Add(time.Hour)})[0]
	store, reads := runStore(t, id)
	store.Request(id)
	for range 2 {
		<-reads
		if snapshot := store.Get(id); snapshot.Current != nil || !errors.Is(snapshot.Err, ErrNotVisible) {
			t.Fatalf("got %+v", snapshot)
		}
	}
	aws.Edit(string(id), func(i *fakeaws.Instance) { i.VisibleAt = time.Time{} })
	for store.Get(id).Current == nil {
		<-reads
	}
	if snapshot := store.Get(id); snapshot.Err != nil || !snapshot.WantedSince.IsZero() || snapshot.Previous != nil {
		t.Errorf("got %+v", snapshot)
	}
}

func TestAwaitDoesNotWaitWhileCallsFail(t *testing.T) {
	aws := startAWS(t)
	aws.Set(fakeaws.Knobs{Fail: fakeaws.FailOurs(fakeaws.Unauthorized)})
	id := launch(aws, 1, fakeaws.Instance{})[0]
	store, reads := runStore(t)
	store.Request(id)
	<-reads
	// With its context ended, any wait would give ErrSlow.
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := store.Await(ended, id); FailureOf(err) != Denied || len(aws.Calls()) != 1 {
		t.Errorf("got %v after %d calls", err, len(aws.Calls()))
	}
}

func TestWhichReadsCountAsTwoInARow(t *testing.T) {
	const id = "i-01234567"
	store, start := NewStore(nil, following{id}, 0, metrics.New()), time.Now()
	at := func(second int) time.Time { return start.Add(time.Duration(second) * time.Second) }
	read := func(started, oldest int, tag string) {
		result := &Result{Instance: &plan.Instance{Tags: map[string]string{"a": tag}}, At: at(oldest)}
		if tag == "" {
			result = &Result{Err: ErrNotVisible}
		}
		store.record(Results{id: result}, at(started), false)
	}
	for _, step := range []struct {
		why             string
		started, oldest int
		tag, want       string
	}{
		{"the first read", 1, 1, "x", "x"},
		{"one on the same cached tags of the group", 2, 1, "x", "x"},
		{"a second read", 3, 3, "y", "yx"},
		{"a slow call that began before it", 2, 4, "old", "yx"},
		{"a failure", 5, 5, "", "y"},
		{"the first after the failure", 6, 6, "z", "z"},
		{"the second after the failure", 7, 7, "z", "zz"},
	} {
		read(step.started, step.oldest, step.tag)
		snapshot := store.Get(id)
		got := snapshot.Current.Tags["a"]
		if snapshot.Previous != nil {
			got += snapshot.Previous.Tags["a"]
		}
		if got != step.want {
			t.Errorf("after %s: current and previous are %q, want %q", step.why, got, step.want)
		}
	}
}

func TestResyncReadsWhatWasAskedForInOrder(t *testing.T) {
	store := NewStore(nil, following{"zone-b", "unasked", "zone-a", "missing", "wanted"}, 0, metrics.New())
	store.record(Results{
		"zone-a":  {Instance: &plan.Instance{Zone: "a"}},
		"zone-b":  {Instance: &plan.Instance{Zone: "b"}},
		"missing": {Err: ErrNotVisible},
		"no-node": {Instance: &plan.Instance{Zone: "a"}},
	}, time.Now(), false)
	store.Request("wanted")
	if got, want := store.resyncOrder(), []plan.InstanceID{"wanted", "missing", "zone-a", "zone-b"}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestNewInstanceGetsAMomentForItsTags(t *testing.T) {
	for _, test := range []struct {
		launched, requested time.Duration
		known               bool
	}{{time.Minute, 0, false}, {time.Minute, tagsGrace, true}, {time.Hour, 0, true}} {
		e := entry{touched: time.Now().Add(-test.requested)}
		e.update(&Result{Instance: &plan.Instance{LaunchTime: time.Now().Add(-test.launched)}, At: time.Now()})
		if (e.Current != nil) != test.known {
			t.Errorf("%+v: got %+v", test, e.Snapshot)
		}
	}
}
