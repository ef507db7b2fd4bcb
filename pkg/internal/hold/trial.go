package hold

import (
	"context"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/kubernetes"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/awsapi"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/facts"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/instances"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/machine"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/nodes"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/wanted"
)

// sampleSize is the most Nodes that one trial reads, so that a trial that keeps failing in a
// large cluster costs few AWS calls.
const sampleSize = 50

// Trial finds out whether a configuration could label a new Node, by trying it on the Nodes
// that are there. It writes nothing.
type Trial struct {
	Policy *policy.Policy
	Kube   kubernetes.Interface
	AWS    *awsapi.Client
}

// Run returns nil if one Node passes the identity check with every source read. In a cluster
// with no EC2 Node, one good call is enough.
func (t Trial) Run(ctx context.Context) error {
	list, err := nodes.List(ctx, t.Kube, "")
	if err != nil {
		return err
	}
	names, ids := newestInstances(list.Items)
	if len(ids) == 0 {
		// No instance has this name, so the answer is empty.
		_, err := facts.ReadByName(ctx, t.AWS, t.Policy, []string{"aws-node-labeler.invalid"})
		return err
	}

	snapshots, err := instances.ReadOnce(ctx, t.AWS, t.Policy, ids, func(string, int, int) {})
	if err != nil {
		return fmt.Errorf("reading from AWS in %s: %w", t.AWS.Region, err)
	}
	for i, id := range ids {
		if t.check(names[i], snapshots[id]) == nil {
			return nil
		}
	}
	return fmt.Errorf("no Node could be labelled; for %s: %w", names[0], t.check(names[0], snapshots[ids[0]]))
}

func (t Trial) check(nodeName string, snapshot instances.Snapshot) error {
	if snapshot.Current == nil {
		return snapshot.Err
	}
	if err := wanted.CheckIdentity(t.Policy, nodeName, snapshot.Current); err != nil {
		return err
	}
	if len(snapshot.Gaps) > 0 {
		return snapshot.Gaps[0]
	}
	return nil
}

// newestInstances returns the names and the instances of the newest EC2 Nodes, which are the
// most like those that will join next.
func newestInstances(all []v1.Node) (names []string, ids []machine.InstanceID) {
	slices.SortStableFunc(all, func(a, b v1.Node) int { return b.CreationTimestamp.Compare(a.CreationTimestamp.Time) })
	for _, node := range all {
		id, isEC2 := machine.ParseProviderID(node.Spec.ProviderID)
		if isEC2 && len(ids) < sampleSize {
			names = append(names, node.Name)
			ids = append(ids, id)
		}
	}
	return names, ids
}

// CheckPolicyIsBound fails unless the MutatingAdmissionPolicy of this name is in force. It is not
// if the plain manifest was applied to an older cluster, and the hold must not then pass for armed.
func CheckPolicyIsBound(ctx context.Context, kube kubernetes.Interface, name string) error {
	for _, version := range []string{"v1", "v1beta1"} {
		// The libraries for the oldest minor have no typed client for v1.
		request := kube.Discovery().RESTClient().Get().AbsPath("/apis/admissionregistration.k8s.io", version, "mutatingadmissionpolicybindings", name)
		err := request.Do(ctx).Error()
		if err == nil {
			return nil
		}
		if !apierrors.IsNotFound(err) {
			return fmt.Errorf("reading the MutatingAdmissionPolicyBinding %s: %w", name, err)
		}
	}
	return fmt.Errorf("the cluster has no MutatingAdmissionPolicyBinding %s; before Kubernetes 1.36, install the chart, "+
		"which then uses a webhook, and give helm template the cluster's --kube-version", name)
}
