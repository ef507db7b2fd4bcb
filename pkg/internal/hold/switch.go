// Package hold arms the hold on new Nodes.
//
// Once it is armed, a new Node takes no pods until the labeler has labelled it. A first install
// that cannot read AWS, or that has the wrong cluster ID, would hold every new Node for good.
// So the hold stays off until the configuration has passed a trial, and stays on from then on.
package hold

import (
	"context"
	"fmt"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/klog/v2"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/contain"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/nodes"
)

const (
	// Suffix is appended to the lease's name to give the name of the Switch's ServiceAccount,
	// and that of the MutatingAdmissionPolicy and its binding.
	Suffix = "-hold"
	// ArmedAnnotation is "true" on that ServiceAccount once the hold is armed.
	ArmedAnnotation = keys.Namespace + "armed"

	// The delay after a failure doubles from minDelay up to checkPeriod.
	minDelay    = time.Second
	checkPeriod = 30 * time.Second
	// passTimeout bounds one look at the ServiceAccount, with its trial.
	passTimeout = time.Minute
)

// Switch keeps the one fact that the hold is armed, as an annotation on a ServiceAccount that
// the chart owns and no pod uses. The MutatingAdmissionPolicy takes that as its parameter.
//
// A ConfigMap would be the usual parameter. But an API server stops its cache of ConfigMaps for
// good when the last policy that uses one is deleted (kubernetes/kubernetes#130887), so the hold
// would not work after a dry run or a reinstall. It keeps its cache of ServiceAccounts in any case.
//
// Every replica runs a Switch, and not only the leader. A new pod is not ready until the hold is
// armed, so during a rollout the leader is an old pod, which may be unable to arm it.
type Switch struct {
	Accounts corev1client.ServiceAccountInterface
	Name     string
	// Trial returns nil if the configuration could label a new Node.
	Trial func(context.Context) error

	mu       sync.Mutex
	armed    bool
	obstacle error
}

// Armed reports whether this process has ever found the hold armed, or has armed it.
func (s *Switch) Armed() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.armed
}

// Obstacle returns why the latest pass could not arm the hold.
func (s *Switch) Obstacle() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.obstacle
}

// Run arms the hold, and puts the annotation back if someone removes it, until ctx ends.
func (s *Switch) Run(ctx context.Context) {
	logger := klog.FromContext(ctx).WithValues("serviceAccount", s.Name)
	retryDelay := minDelay
	for {
		err := contain.Panic(func() error { return s.sync(ctx) })
		if ctx.Err() != nil {
			return
		}
		s.remember(logger, err)

		delay := checkPeriod
		if err == nil {
			retryDelay = minDelay
		} else {
			delay = retryDelay
			retryDelay = min(2*retryDelay, checkPeriod)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(delay):
		}
	}
}

func (s *Switch) sync(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, passTimeout)
	defer cancel()
	account, err := s.Accounts.Get(ctx, s.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		// Creating it here would leave it behind after an uninstall.
		return fmt.Errorf("the ServiceAccount %s, which arms the hold, does not exist; apply the chart or the manifest again", s.Name)
	}
	if err != nil && s.Armed() {
		// A failed read does not disarm the hold.
		klog.FromContext(ctx).V(2).Info("Could not confirm that the hold is still armed", "err", err)
		return nil
	}
	if err != nil {
		return fmt.Errorf("reading whether the hold is armed: %w", err)
	}
	if account.Annotations[ArmedAnnotation] == "true" {
		return nil
	}

	if !s.Armed() {
		if err := s.Trial(ctx); err != nil {
			return err
		}
	}
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:"true"}}}`, ArmedAnnotation)
	if _, err := s.Accounts.Patch(ctx, s.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: nodes.FieldManager}); err != nil {
		return fmt.Errorf("arming the hold: %w", err)
	}
	return nil
}

// remember takes in the result of a pass, and logs it if it is news.
func (s *Switch) remember(logger klog.Logger, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case err == nil && !s.armed:
		logger.Info("The hold is armed, so new Nodes take no pods until they are labelled")
		s.armed = true
	case err != nil && fmt.Sprint(err) != fmt.Sprint(s.obstacle):
		logger.Error(err, "Could not arm the hold; will retry")
	}
	s.obstacle = err
}
