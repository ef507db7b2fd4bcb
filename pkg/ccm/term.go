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
	"k8s.io/apimachinery/pkg/util/wait"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/util/retry"
	"k8s.io/cloud-provider/app/config"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"
)

const (
	// leaseTimeout bounds a call for the lease, well within a pod's time to stop.
	leaseTimeout     = 5 * time.Second
	leaseRetryPeriod = time.Second
)

// term is this replica's time as the leader.
//
// The stock command holds the election, but never gives up its lease, so a new
// leader must wait for that to expire. term adds an orderly end.
type term struct {
	// leases is nil without leader election.
	leases    coordinationclient.LeaseInterface
	leaseName string

	// holder is this replica's identity in the lease, once it leads. The term's work sets it, and end
	// reads it once that has stopped.
	holder string

	mu      sync.Mutex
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

// identity is called when this replica has just won the lease. The stock command keeps its identity
// to itself, so this reads it from the lease. It keeps trying, because without it the status writer
// could not tell that another replica has taken over. It returns "" if ctx ends first.
func (t *term) identity(ctx context.Context) string {
	if t.leases == nil {
		return ""
	}
	// The only error is the end of ctx.
	_ = wait.PollUntilContextCancel(ctx, leaseRetryPeriod, true, func(ctx context.Context) (bool, error) {
		ctx, cancel := context.WithTimeout(ctx, leaseTimeout)
		defer cancel()
		lease, err := t.leases.Get(ctx, t.leaseName, metav1.GetOptions{})
		if err != nil {
			klog.FromContext(ctx).Error(err, "Could not read the lease, so running Nodes wait; will retry")
			return false, nil
		}
		t.holder = ptr.Deref(lease.Spec.HolderIdentity, "")
		return true, nil
	})
	return t.holder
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
