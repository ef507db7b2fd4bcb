package testbed

import (
	"maps"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/machine"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/rules"
)

// NodeName is the private DNS name of InstanceWith, and the name of NodeWith.
const NodeName = "ip-10-0-1-10.ec2.internal"

// InstanceWith returns an instance of the cluster demo that has these tags too.
func InstanceWith(tags map[string]string) *machine.Instance {
	instance := &machine.Instance{
		ID: "i-0123456789abcdef0", PrivateDNSName: NodeName,
		Facts: map[rules.FactKind]string{"instance-type": "m5d.large", "arch": "amd64", "zone": "us-east-1a", "lifecycle": "spot", "storage": "instance-store"},
		Tags:  map[string]string{"kubernetes.io/cluster/demo": "owned", "aws:ec2launchtemplate:id": "lt-1", "aws:ec2launchtemplate:version": "1"},
	}
	maps.Copy(instance.Tags, tags)
	return instance
}

// NodeWith takes labels as key=value and taints as key=value:Effect.
func NodeWith(entries ...string) *v1.Node {
	node := &v1.Node{ObjectMeta: metav1.ObjectMeta{Name: NodeName, Labels: map[string]string{}, Annotations: map[string]string{}}}
	for _, entry := range entries {
		entry, effect, isTaint := strings.Cut(entry, ":")
		key, value, _ := strings.Cut(entry, "=")
		if isTaint {
			node.Spec.Taints = append(node.Spec.Taints, v1.Taint{Key: key, Value: value, Effect: v1.TaintEffect(effect)})
		} else {
			node.Labels[key] = value
		}
	}
	return node
}
