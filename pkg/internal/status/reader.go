package status

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/ptr"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/rollout"
)

// clockSkew is how far the reader's clock may be ahead of the leader's.
const clockSkew = 15 * time.Second

// Liveness says whether the process that wrote a status still runs.
type Liveness int

// MaybeAlive means that the reader cannot tell, because the status names no leader or the
// lease cannot be read.
const (
	Alive Liveness = iota
	MaybeAlive
	Gone
)

// Found is the status of one release.
type Found struct {
	Namespace, Name string
	// Err is set if the ConfigMap cannot be parsed, and Status is then empty.
	Status
	Err      error
	Liveness Liveness
}

func (f Found) String() string { return f.Namespace + "/" + f.Name }

// Find returns the statuses in a namespace, or in all for "". Those whose leader is
// alive come first, and among those the ones with a labeler.
func Find(ctx context.Context, client kubernetes.Interface, namespace string) ([]Found, error) {
	configMaps, err := listConfigMaps(ctx, client, namespace)
	if err != nil {
		return nil, fmt.Errorf("looking for the status: %w", err)
	}
	var all []Found
	for i := range configMaps {
		if configMap := &configMaps[i]; strings.HasSuffix(configMap.Name, Suffix) {
			all = append(all, inspect(ctx, client, configMap))
		}
	}
	slices.SortStableFunc(all, func(a, b Found) int {
		switch {
		case a.Liveness != b.Liveness || a.Labeler == b.Labeler:
			return cmp.Compare(a.Liveness, b.Liveness)
		case a.Labeler:
			return -1
		default:
			return 1
		}
	})
	return all, nil
}

// listConfigMaps looks as widely as the caller's rights allow. The right to list would show other
// people's ConfigMaps too, so a reader may have only the right to get the usual names.
func listConfigMaps(ctx context.Context, client kubernetes.Interface, namespace string) ([]v1.ConfigMap, error) {
	options := metav1.ListOptions{LabelSelector: LabelKey + "=" + LabelValue}
	list, err := client.CoreV1().ConfigMaps(namespace).List(ctx, options)
	if apierrors.IsForbidden(err) && namespace == metav1.NamespaceAll {
		namespace = metav1.NamespaceSystem
		list, err = client.CoreV1().ConfigMaps(namespace).List(ctx, options)
	}
	if apierrors.IsForbidden(err) {
		return getUsualConfigMaps(ctx, client, namespace)
	}
	if err != nil {
		return nil, err
	}
	return list.Items, nil
}

func getUsualConfigMaps(ctx context.Context, client kubernetes.Interface, namespace string) ([]v1.ConfigMap, error) {
	var found []v1.ConfigMap
	var refusal error
	for _, lease := range []string{StandaloneLease, StockLease} {
		configMap, err := client.CoreV1().ConfigMaps(namespace).Get(ctx, lease+Suffix, metav1.GetOptions{})
		switch {
		case err == nil:
			found = append(found, *configMap)
		case apierrors.IsForbidden(err):
			refusal = cmp.Or(refusal, err)
		case !apierrors.IsNotFound(err):
			return nil, err
		}
	}
	if len(found) == 0 {
		return nil, refusal
	}
	return found, nil
}

func inspect(ctx context.Context, client kubernetes.Interface, configMap *v1.ConfigMap) Found {
	f := Found{Namespace: configMap.Namespace, Name: configMap.Name, Liveness: MaybeAlive}
	if f.Status, f.Err = Parse(configMap); f.Leader == "" {
		return f
	}
	// Compare the holder too: in in-process mode, the stock controller manager may have
	// taken the lease back.
	lease, err := client.CoordinationV1().Leases(f.Namespace).Get(ctx, strings.TrimSuffix(f.Name, Suffix), metav1.GetOptions{})
	switch {
	case err != nil && !apierrors.IsNotFound(err):
	case err == nil && ptr.Deref(lease.Spec.HolderIdentity, "") == f.Leader && lease.Spec.RenewTime != nil &&
		time.Since(lease.Spec.RenewTime.Time) < time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0))*time.Second+clockSkew:
		f.Liveness = Alive
	default:
		f.Liveness = Gone
	}
	return f
}

// Approve lets through the changes that wait in this status, but none that came later.
func (f Found) Approve(ctx context.Context, client kubernetes.Interface) error {
	approval, err := json.Marshal(rollout.Approval{ID: rand.Text(), Waiting: f.Rollout.Waiting})
	if err != nil {
		return err
	}
	patch, err := json.Marshal(map[string]map[string]string{"data": {approvalKey: string(approval)}})
	if err != nil {
		return err
	}
	if _, err := client.CoreV1().ConfigMaps(f.Namespace).Patch(ctx, f.Name, types.MergePatchType, patch, metav1.PatchOptions{}); err != nil {
		return fmt.Errorf("approving in the ConfigMap %s: %w", f, err)
	}
	return nil
}
