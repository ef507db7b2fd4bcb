package nodes

import (
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
)

func TestEventsOutlastAnOutageAndOneNodeCannotFloodThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, sender, back := fake.NewSimpleClientset(), NewSender(), time.Now().Add(time.Minute)
		client.PrependReactor("create", "events", func(clienttesting.Action) (bool, runtime.Object, error) {
			return time.Now().Before(back), nil, errors.New("connection refused")
		})
		go sender.Run(t.Context(), client.CoreV1())
		named := func(name string) *v1.Node {
			return &v1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name)}}
		}
		for i := range 1500 {
			sender.Record(named(fmt.Sprint("node-", i)), v1.EventTypeWarning, TagSkipped, "text")
			sender.Record(named("noisy"), v1.EventTypeWarning, RecordTampered, "text")
			time.Sleep(time.Microsecond)
		}
		sender.Record(named("noisy"), v1.EventTypeWarning, LabelsPending, "text")

		time.Sleep(3 * time.Minute)
		events, err := client.CoreV1().Events(metav1.NamespaceDefault).List(t.Context(), metav1.ListOptions{})
		if want := 1500 + spamBurst + 1; err != nil || len(events.Items) != want {
			t.Errorf("got %d Events (%v), want %d", len(events.Items), err, want)
		}
	})
}
