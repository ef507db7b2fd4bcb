package harness

import (
	"context"
	"errors"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/workqueue"

	"github.com/aws-node-labeler/aws-node-labeler/tests/fakeaws"
)

// The taints that hold a Node. A node group registers with Startup, and the product adds one of the last two.
var (
	Uninitialized = v1.Taint{Key: "node.cloudprovider.kubernetes.io/uninitialized", Value: "true", Effect: v1.TaintEffectNoSchedule}
	Startup       = v1.Taint{Key: "tags.ec2.aws.amazon.com/pending", Effect: v1.TaintEffectNoSchedule}
	DefaultHold   = v1.Taint{Key: "startup-taint.cluster-autoscaler.kubernetes.io/node-labeler", Effect: v1.TaintEffectNoSchedule}
	KarpenterHold = v1.Taint{Key: "readiness.k8s.io/aws-node-labeler", Effect: v1.TaintEffectNoSchedule}
)

// NodeFor returns the Node that an instance's kubelet registers.
func NodeFor(instance fakeaws.Instance, taints ...v1.Taint) *v1.Node {
	capacity := v1.ResourceList{
		v1.ResourceCPU: resource.MustParse("2"), v1.ResourceMemory: resource.MustParse("8Gi"), v1.ResourcePods: resource.MustParse("110"),
	}
	arch := "amd64"
	if instance.Arch == "arm64" {
		arch = "arm64"
	}
	return &v1.Node{
		ObjectMeta: metav1.ObjectMeta{
			Name:   instance.PrivateDNSName,
			Labels: map[string]string{v1.LabelHostname: instance.PrivateDNSName, v1.LabelOSStable: "linux", v1.LabelArchStable: arch},
		},
		Spec: v1.NodeSpec{ProviderID: instance.ProviderID(), Taints: taints},
		Status: v1.NodeStatus{
			Capacity: capacity, Allocatable: capacity,
			Conditions: []v1.NodeCondition{{Type: v1.NodeReady, Status: v1.ConditionTrue}},
		},
	}
}

// Holds reports whether the taint is one of those that hold a Node.
func Holds(taint v1.Taint) bool {
	return slices.Contains([]string{Uninitialized.Key, Startup.Key, DefaultHold.Key, KarpenterHold.Key}, taint.Key)
}

// Held reports whether the Node has such a taint.
func Held(node *v1.Node) bool {
	return slices.ContainsFunc(node.Spec.Taints, Holds)
}

// Kubelet returns a client with the identity of a Node's kubelet, which the Node
// authorizer and NodeRestriction judge as they would its certificate.
func (c *Cluster) Kubelet(nodeName string) corev1client.NodeInterface {
	config := rest.CopyConfig(c.Config)
	config.Impersonate = rest.ImpersonationConfig{UserName: "system:node:" + nodeName, Groups: []string{"system:nodes", "system:authenticated"}}
	return corev1client.NewForConfigOrDie(config).Nodes()
}

// Register creates the Node as its kubelet, and returns its first version.
func (c *Cluster) Register(ctx context.Context, node *v1.Node) (*v1.Node, error) {
	created, err := c.Kubelet(node.Name).Create(ctx, node, metav1.CreateOptions{})
	if err != nil {
		return nil, fmt.Errorf("registering Node %s: %w", node.Name, err)
	}
	return created, nil
}

// RegisterAll registers the Nodes, so many at a time.
func (c *Cluster) RegisterAll(ctx context.Context, nodes []*v1.Node, atOnce int) error {
	errs := make([]error, len(nodes))
	workqueue.ParallelizeUntil(ctx, atOnce, len(nodes), func(i int) { _, errs[i] = c.Register(ctx, nodes[i]) })
	return errors.Join(append(errs, ctx.Err())...)
}

// PodFor returns a pod that asks for a Node with these labels.
func PodFor(name string, selector map[string]string, tolerations ...v1.Toleration) *v1.Pod {
	return &v1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: metav1.NamespaceDefault},
		Spec: v1.PodSpec{
			NodeSelector: selector, Tolerations: tolerations,
			Containers: []v1.Container{{Name: "main", Image: "never-pulled"}},
		},
	}
}
