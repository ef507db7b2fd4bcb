package ccm

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/util/retry"
	"k8s.io/cloud-provider/app/config"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"
)

// leaseTimeout bounds a call for the lease, well within a pod's time to stop.
const leaseTimeout = 5 * time.Second

// term is this replica's time as the leader.
//
// The stock command holds the election, but never gives up its lease, so a new
// leader must wait for that to expire. term adds an orderly end.
type term struct {
	// leases is nil without leader election.
	leases    coordinationclient.LeaseInterface
	leaseName string

	mu sync.Mutex
	// holder is this replica's identity in the lease, once it leads.
	holder  string
	ended   context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup
}

func newTerm(ctx context.Context, c *config.CompletedConfig) *term {
	election := c.ComponentConfig.Generic.LeaderElection
	t := &term{leaseName: election.ResourceName}
	if election.LeaderElect {
		t.leases = c.Client.CoordinationV1().Leases(election.ResourceNamespace)
	}
	t.ended, t.cancel = context.WithCancel(ctx)
	return t
}

// begin is called when this replica has just won the lease. The stock command
// keeps its identity to itself, so begin reads that from the lease.
func (t *term) begin(ctx context.Context) (identity string, hadPredecessor bool) {
	if t.leases == nil {
		return "", false
	}
	ctx, cancel := context.WithTimeout(ctx, leaseTimeout)
	defer cancel()
	lease, err := t.leases.Get(ctx, t.leaseName, metav1.GetOptions{})
	if err != nil {
		klog.FromContext(ctx).Error(err, "Could not read the lease, so it will not be released at the end")
		return "", false
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.holder = ptr.Deref(lease.Spec.HolderIdentity, "")
	return t.holder, ptr.Deref(lease.Spec.LeaseTransitions, 0) > 0
}

// run starts work that stops when either ctx or the term ends.
func (t *term) run(ctx context.Context, work func(context.Context)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ended.Err() != nil {
		return
	}
	ctx, cancel := context.WithCancel(ctx)
	context.AfterFunc(t.ended, cancel)
	t.running.Go(func() { work(ctx) })
}

// end stops the work, and only then frees the lease, so that two replicas never
// write at once.
func (t *term) end(ctx context.Context) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.cancel()
	t.running.Wait()
	if t.holder == "" {
		return nil
	}

	ctx, cancel := context.WithTimeout(ctx, leaseTimeout)
	defer cancel()
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		lease, err := t.leases.Get(ctx, t.leaseName, metav1.GetOptions{})
		if err != nil || ptr.Deref(lease.Spec.HolderIdentity, "") != t.holder {
			return err
		}
		lease.Spec.HolderIdentity = nil
		_, err = t.leases.Update(ctx, lease, metav1.UpdateOptions{})
		return err
	})
	if err != nil {
		return fmt.Errorf("releasing the lease %s: %w", t.leaseName, err)
	}
	return nil
}

// stopOnSignal ends the term and then the process on SIGTERM or an interrupt. It is for
// standalone mode only. The stock controllers cannot be stopped, so in in-process mode the
// lease has to expire.
func (m *manager) stopOnSignal(ctx context.Context) {
	signalled, restore := signal.NotifyContext(ctx, syscall.SIGTERM, os.Interrupt)
	context.AfterFunc(signalled, func() {
		restore() // A second signal ends the process at once.
		logger := klog.FromContext(ctx)
		logger.Info("Stopping the controllers and releasing the lease")
		if err := m.term.end(ctx); err != nil {
			logger.Error(err, "The next leader has to wait for the lease to expire")
		}
		close(m.stop)
	})
}
