package status

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	corev1apply "k8s.io/client-go/applyconfigurations/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/contain"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/join"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/nodes"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/rollout"
)

const (
	// writePeriod is the least time between two writes. During a pause, it is also
	// how often the writer looks for an approval.
	writePeriod = 2 * time.Second
	// checkPeriod is how often, outside a pause, the writer checks that nobody has changed
	// or deleted the ConfigMap.
	checkPeriod = 10 * time.Second

	// Running Nodes are not changed until the status has been asked for, so the wait for the
	// Nodes' list is checked often, and the calls have a time limit.
	syncedPeriod = 10 * time.Millisecond
	callTimeout  = 10 * time.Second

	// maxPolicyFile leaves room for the rest within a ConfigMap's 1 MiB.
	maxPolicyFile = 256 << 10
)

var errReplaced = errors.New("another replica holds the lease and has written the status")

// Writer keeps the ConfigMap current. A failure to read or write it delays only the disruptions
// that the Brake counts, and never a joining Node.
type Writer struct {
	Client          kubernetes.Interface
	Namespace, Name string
	Release         Release
	Brake           *rollout.Brake
	Labeler         Labeler
	// StartupTaint is the key that the configuration gives, if any.
	StartupTaint string
	// Synced reports whether the Nodes are known.
	Synced func() bool
	// Observe fills in the Nodes, the Warnings and the Calls.
	Observe func(*Status)

	// handover is what the Labeler was last given. It is nil until then.
	handover *Handover
	// restored is set once the ConfigMap has been read, and written once that is this Writer's own.
	restored, written bool
	// inMemory is set while RBAC forbids the ConfigMap, so that the Brake works without it.
	inMemory bool
	// stored is the ConfigMap, as it was last read or written.
	stored    v1.ConfigMap
	checkedAt time.Time
	encoded   *encoding
}

// Run writes the status whenever it changes, until ctx ends.
func (w *Writer) Run(ctx context.Context) {
	if len(w.Release.Settings.PolicyFile) > maxPolicyFile {
		w.Release.Settings.PolicyFile, w.Release.PolicyLeftOut = nil, true
	}
	err := wait.PollUntilContextCancel(ctx, syncedPeriod, true, func(context.Context) (bool, error) { return w.Synced(), nil })
	if err != nil {
		return
	}
	logger := klog.FromContext(ctx).WithValues("configMap", klog.KRef(w.Namespace, w.Name))
	wait.UntilWithContext(klog.NewContext(ctx, logger), w.tick, writePeriod)
}

func (w *Writer) tick(ctx context.Context) {
	if !w.inMemory || time.Since(w.checkedAt) >= checkPeriod {
		err := contain.Panic(func() error { return w.sync(ctx) })
		if ctx.Err() != nil {
			return
		}
		w.handle(ctx, err)
	}
	if w.inMemory {
		// With nowhere to store the state, this cannot fail.
		_ = w.Brake.Commit(rollout.Approval{}, func(rollout.State) error { return nil })
	}
}

// handle settles how to go on after a sync. Only where RBAC forbids the ConfigMap for good does the
// limit work from memory. After any other failure, disruptions wait until the next sync that works.
func (w *Writer) handle(ctx context.Context, err error) {
	logger, wasInMemory := klog.FromContext(ctx), w.inMemory
	w.inMemory = apierrors.IsForbidden(err) && w.lacksRights(ctx)
	switch {
	case err == nil:
		return
	case !w.inMemory:
		logger.Error(err, "Could not keep the status, so disruptions wait; will retry")
		w.checkedAt = time.Time{}
	case !wasInMemory:
		logger.Info("The right to get, create and patch the status ConfigMap is missing, so there is no status, and a pause can neither be approved nor outlast a restart")
	}
	if !w.restored && (w.handover == nil || w.inMemory != wasInMemory) {
		w.handOver(Handover{Unreachable: !w.inMemory, Installing: !w.Labeler.FoundLabelledNodes()})
	}
}

// lacksRights tells RBAC's refusal from that of an admission policy or a quota, which have the same status code.
func (w *Writer) lacksRights(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	verbs := []string{"get", "patch"}
	if w.stored.ResourceVersion == "" {
		verbs = append(verbs, "create")
	}
	for _, verb := range verbs {
		question := &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{
			ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: verb, Resource: "configmaps", Namespace: w.Namespace, Name: w.Name},
		}}
		answer, err := w.Client.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx, question, metav1.CreateOptions{})
		if err != nil {
			return false
		}
		if !answer.Status.Allowed {
			return true
		}
	}
	return false
}

func (w *Writer) sync(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if w.Brake.State().IsPaused() || time.Since(w.checkedAt) >= checkPeriod {
		if err := w.read(ctx); err != nil {
			return err
		}
	}
	// An approval that is missing or damaged approves nothing.
	var approval rollout.Approval
	if json.Unmarshal([]byte(w.stored.Data[approvalKey]), &approval) != nil {
		approval = rollout.Approval{}
	}
	return w.Brake.Commit(approval, func(state rollout.State) error { return w.write(ctx, state) })
}

func (w *Writer) write(ctx context.Context, state rollout.State) error {
	s := Status{Version: formatVersion, Release: w.Release, Rollout: Rollout{State: state, Installing: w.handover.Installing}}
	w.Observe(&s)
	data, err := w.encode(s)
	if err != nil || w.has(data) {
		return err
	}
	// Unlike a create, an apply names its object, so RBAC can limit it to that. The
	// resourceVersion keeps a former leader from overwriting its successor's state.
	apply := corev1apply.ConfigMap(w.Name, w.Namespace).WithResourceVersion(w.stored.ResourceVersion).
		WithLabels(map[string]string{LabelKey: LabelValue}).WithData(data)
	configMap, err := w.Client.CoreV1().ConfigMaps(w.Namespace).Apply(ctx, apply, metav1.ApplyOptions{FieldManager: nodes.FieldManager, Force: true})
	if err != nil {
		return fmt.Errorf("writing the status: %w", err)
	}
	w.stored, w.written = *configMap, true
	return nil
}

// encoding is the ConfigMap's data, with what it was made from.
type encoding struct {
	status  Status
	history join.StartupTaint
	data    map[string]string
}

// encode uses the last encoding again if nothing has changed. The counts may list thousands of Nodes,
// and to encode them every two seconds would be a good part of the work at rest.
func (w *Writer) encode(s Status) (map[string]string, error) {
	history := w.handover.StartupTaint
	if last := w.encoded; last != nil && last.history == history && reflect.DeepEqual(last.status, s) {
		return last.data, nil
	}
	data, err := dataOf(s, history)
	if err != nil {
		return nil, err
	}
	w.encoded = &encoding{status: s, history: history, data: data}
	return data, nil
}

func (w *Writer) has(data map[string]string) bool {
	for key, value := range data {
		if w.stored.Data[key] != value {
			return false
		}
	}
	return w.stored.Labels[LabelKey] == LabelValue
}

func (w *Writer) read(ctx context.Context) error {
	w.checkedAt = time.Now()
	configMap, err := w.Client.CoreV1().ConfigMaps(w.Namespace).Get(ctx, w.Name, metav1.GetOptions{})
	var found v1.ConfigMap
	switch {
	case apierrors.IsNotFound(err):
		configMap = nil
	case err != nil:
		return fmt.Errorf("reading the status: %w", err)
	default:
		found = *configMap
	}

	changed := found.Data[statusKey] != w.stored.Data[statusKey]
	if w.restored && changed {
		if err := w.checkLease(ctx); err != nil {
			return err
		}
	}
	// The last leader may still write until this one has.
	if !w.restored || changed && !w.written && configMap != nil {
		w.restore(ctx, configMap)
	}
	w.restored, w.stored = true, found
	return nil
}

// checkLease fails if this process no longer leads, which it may not have noticed yet.
func (w *Writer) checkLease(ctx context.Context) error {
	if w.Release.Leader == "" {
		return nil
	}
	lease, err := w.Client.CoordinationV1().Leases(w.Namespace).Get(ctx, strings.TrimSuffix(w.Name, Suffix), metav1.GetOptions{})
	if err != nil {
		return fmt.Errorf("reading the lease: %w", err)
	}
	if ptr.Deref(lease.Spec.HolderIdentity, "") != w.Release.Leader {
		return errReplaced
	}
	return nil
}
