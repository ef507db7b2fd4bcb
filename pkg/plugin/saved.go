package plugin

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/status"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/plugin/internal/impact"
)

// savedCluster is what files from kubectl get -o json say about a cluster.
type savedCluster struct {
	// nodes has each Node by its name, and pods the pods of each.
	nodes map[string]*v1.Node
	pods  map[string][]v1.Pod
	// workloads has the DaemonSets and the PersistentVolumes.
	workloads []runtime.Object
	// status is nil if no file has a labeler's.
	status *status.Status
}

func newSavedCluster() *savedCluster {
	return &savedCluster{nodes: map[string]*v1.Node{}, pods: map[string][]v1.Pod{}}
}

// add takes one object in JSON.
func (c *savedCluster) add(data []byte) error {
	object, kind, err := scheme.Codecs.UniversalDeserializer().Decode(data, nil, nil)
	if err != nil && !runtime.IsNotRegisteredError(err) {
		return err
	}
	switch o := object.(type) {
	case *v1.Node:
		o.Status, o.ManagedFields = v1.NodeStatus{}, nil
		c.nodes[o.Name] = o
	case *v1.Pod:
		o.Spec.Containers, o.Spec.InitContainers, o.Status.ContainerStatuses, o.ManagedFields = nil, nil, nil, nil
		o.Spec.Volumes = slices.Clone(slices.DeleteFunc(o.Spec.Volumes, func(v v1.Volume) bool { return v.PersistentVolumeClaim == nil && v.Ephemeral == nil }))
		c.pods[o.Spec.NodeName] = append(c.pods[o.Spec.NodeName], *o)
	case *appsv1.DaemonSet, *v1.PersistentVolume:
		c.workloads = append(c.workloads, o)
	case *v1.ConfigMap:
		return c.addConfigMap(o)
	default:
		return fmt.Errorf("it has a %s; save only nodes, pods, daemonsets, persistentvolumes and the status ConfigMap", kind.Kind)
	}
	return nil
}

func (c *savedCluster) addConfigMap(configMap *v1.ConfigMap) error {
	if !strings.HasSuffix(configMap.Name, status.Suffix) || configMap.Labels[status.LabelKey] != status.LabelValue {
		return nil
	}
	s, err := status.Parse(configMap)
	switch {
	case err != nil:
		return fmt.Errorf("the status %s cannot be read, because %w", configMap.Name, err)
	case s.Labeler && c.status != nil:
		return errors.New("the files have the status of two labelers; save only that of the one that runs")
	case s.Labeler:
		c.status = &s
	}
	return nil
}

func (c *savedCluster) podsOn(node string) ([]v1.Pod, error) { return c.pods[node], nil }

// addTo returns an error for each kind of workload that the files seem to leave out.
func (c *savedCluster) addTo(assessment *impact.Assessment) (failures []error) {
	daemonSets, claims := sets.New[impact.Workload](), sets.New[types.NamespacedName]()
	for _, object := range c.workloads {
		assessment.Add(object)
		switch o := object.(type) {
		case *appsv1.DaemonSet:
			daemonSets.Insert(impact.Workload{Kind: impact.DaemonSet, Namespace: o.Namespace, Name: o.Name})
		case *v1.PersistentVolume:
			if claim := o.Spec.ClaimRef; claim != nil {
				claims.Insert(types.NamespacedName{Namespace: claim.Namespace, Name: claim.Name})
			}
		}
	}
	lacking := sets.New("pods")
	for name := range c.nodes {
		for i := range c.pods[name] {
			pod := &c.pods[name][i]
			assessment.Add(pod)
			if lacking.Delete("pods"); pod.Status.Phase != v1.PodRunning {
				continue
			}
			if owner := impact.WorkloadOf(pod); owner.Kind == impact.DaemonSet && !daemonSets.Has(owner) {
				lacking.Insert("daemonsets")
			}
			if !claims.HasAll(impact.ClaimsOf(pod)...) {
				lacking.Insert("persistentvolumes")
			}
		}
	}
	for _, kind := range sets.List(lacking) {
		failures = append(failures, fmt.Errorf("could not look at the %s, which the files lack; add the output of kubectl get %[1]s -A -o json", kind))
	}
	return failures
}

// lackOfNodes says why the files may lack some Nodes, or returns "". The status tells how many Nodes
// there are. Without it, each instance may have one.
func (c *savedCluster) lackOfNodes(instances int) string {
	if c.status == nil {
		if len(c.nodes) > 0 && instances > len(c.nodes) {
			return "the files have more instances than Nodes; add the status ConfigMap, which tells whether a Node is missing"
		}
		return ""
	}
	if c.status.NodeCount() > len(c.nodes) {
		return "the status counts more Nodes than the files have; save all Nodes, at the same time as the status"
	}
	return ""
}
