package ccm

import (
	"errors"
	"testing"
	"testing/synctest"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/klog/v2"
)

func TestTermKeepsAskingWhoItIs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := fake.NewClientset(&coordinationv1.Lease{
			ObjectMeta: metav1.ObjectMeta{Namespace: "kube-system", Name: "ours"},
			Spec:       coordinationv1.LeaseSpec{HolderIdentity: new("replica-1")},
		})
		failures := 0
		client.PrependReactor("get", "leases", func(clienttesting.Action) (bool, runtime.Object, error) {
			failures++
			return failures <= 3, nil, errors.New("etcd is slow")
		})
		leading := &term{leases: client.CoordinationV1().Leases("kube-system"), leaseName: "ours"}
		if got := leading.identity(klog.NewContext(t.Context(), klog.Logger{})); got != "replica-1" {
			t.Errorf("got %q", got)
		}
	})
}
