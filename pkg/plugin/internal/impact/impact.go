// Package impact works out which workloads a change of Nodes' labels and taints would hurt.
package impact

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/join"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"
)

// Effect is what happens to a workload.
type Effect string

// These are part of the plugin's JSON.
const (
	LosesPods      Effect = "would lose its pods at once"
	CannotReplace  Effect = "could not replace its pods"
	FailsAtRestart Effect = "would be killed at the next restart of the kubelet"
	CannotMount    Effect = "could no longer be mounted"
)

// DaemonSet is the Kind of a Workload that is judged by its template too.
const DaemonSet = "DaemonSet"

// Workload is a controller, a pod that has none, or a PersistentVolume.
type Workload struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

func (w Workload) String() string {
	return w.Kind + " " + strings.TrimPrefix(w.Namespace+"/"+w.Name, "/")
}

// Harm is what one change does to one Workload.
type Harm struct {
	Change string `json:"change"`
	Workload
	Effect Effect `json:"effect"`
	// Nodes is the number of Nodes on which it happens.
	Nodes int `json:"nodes"`
}

// Node is a Node as it is now, with what is planned for it.
type Node struct {
	*v1.Node
	Changes []keys.Change
}

// after returns the Node with some of its changes.
func (n Node) after(changes ...keys.Change) *v1.Node {
	next := keys.Editable(n.Node)
	for _, change := range changes {
		keys.Set(next, change.Slot, change.To)
	}
	return next
}

// Assessment collects the Harms of the objects that it is shown, in any order. It keeps no pod.
type Assessment struct {
	// changing has the Nodes whose labels or taints change, and planned has all Nodes as they will be.
	changing map[string]Node
	planned  map[string]*v1.Node
	// hurt has the Nodes of each Harm, whose own number is left at zero.
	hurt map[Harm]sets.Set[string]
	// daemonPods has the changing Nodes on which each of the daemonSets has a pod.
	daemonSets []*appsv1.DaemonSet
	daemonPods map[Workload]sets.Set[string]
	// volumes has those that a change takes away from some Node, and claims the changing Nodes on
	// which each claim is in use.
	volumes []*v1.PersistentVolume
	claims  map[types.NamespacedName]sets.Set[string]
}

// New returns an Assessment of a plan for these Nodes.
func New(nodes []Node) *Assessment {
	a := &Assessment{
		changing: map[string]Node{}, planned: map[string]*v1.Node{},
		hurt: map[Harm]sets.Set[string]{}, claims: map[types.NamespacedName]sets.Set[string]{}, daemonPods: map[Workload]sets.Set[string]{},
	}
	for _, node := range nodes {
		a.planned[node.Name] = node.Node
		if node.Changes = slices.DeleteFunc(slices.Clone(node.Changes), cannotHurt); len(node.Changes) > 0 {
			a.changing[node.Name], a.planned[node.Name] = node, node.after(node.Changes...)
		}
	}
	return a
}

// cannotHurt leaves in any change of a label, since a new one can break a DoesNotExist. A running
// Node never gets a NoExecute taint.
func cannotHurt(change keys.Change) bool {
	repels := change.Effect == v1.TaintEffectNoSchedule && change.To != keys.Absent
	return change.Kind != keys.Label && !repels
}

// IsNeeded reports whether any change could hurt a workload.
func (a *Assessment) IsNeeded() bool { return len(a.changing) > 0 }

// Add takes in a Pod, a DaemonSet or a PersistentVolume, and passes over anything else.
func (a *Assessment) Add(object runtime.Object) {
	switch o := object.(type) {
	case *v1.Pod:
		a.addPod(o)
	case *appsv1.DaemonSet:
		a.daemonSets = append(a.daemonSets, o.DeepCopy())
	case *v1.PersistentVolume:
		if o.Status.Phase != v1.VolumeReleased && len(a.nodesLostBy(o)) > 0 {
			a.volumes = append(a.volumes, o.DeepCopy())
		}
	}
}

// fit says whether something may be on a Node.
type fit func(*v1.Node) bool

// selecting returns the fit of a pod's selector and required affinity. An affinity that cannot be
// parsed matches no Node, here as in the kubelet.
func selecting(spec *v1.PodSpec) fit {
	required := nodeaffinity.GetRequiredNodeAffinity(&v1.Pod{Spec: v1.PodSpec{NodeSelector: spec.NodeSelector, Affinity: spec.Affinity}})
	return func(node *v1.Node) bool {
		matches, _ := required.Match(node)
		return matches
	}
}

func (a *Assessment) addPod(pod *v1.Pod) {
	node, changes := a.changing[pod.Spec.NodeName]
	if !changes || !isRunning(pod) {
		return
	}
	workload := WorkloadOf(pod)
	a.note(workload, FailsAtRestart, node, selecting(&pod.Spec))
	if workload.Kind == DaemonSet {
		insert(a.daemonPods, workload, node.Name)
	}
	for _, claim := range ClaimsOf(pod) {
		insert(a.claims, claim, node.Name)
	}
}

// isRunning reports whether the pod has a Node, and is to stay there.
func isRunning(pod *v1.Pod) bool {
	hasEnded := pod.Status.Phase == v1.PodSucceeded || pod.Status.Phase == v1.PodFailed
	return pod.Spec.NodeName != "" && !hasEnded && pod.DeletionTimestamp == nil
}

// ClaimsOf returns the PersistentVolumeClaims that a pod mounts.
func ClaimsOf(pod *v1.Pod) (claims []types.NamespacedName) {
	for _, volume := range pod.Spec.Volumes {
		switch {
		case volume.PersistentVolumeClaim != nil:
			claims = append(claims, types.NamespacedName{Namespace: pod.Namespace, Name: volume.PersistentVolumeClaim.ClaimName})
		case volume.Ephemeral != nil:
			claims = append(claims, types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name + "-" + volume.Name})
		}
	}
	return claims
}

// WorkloadOf returns the pod's owner, or else the pod. It names a Deployment by its ReplicaSet, whose
// name ends in the hash of the pods' template.
func WorkloadOf(pod *v1.Pod) Workload {
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner == nil || owner.Kind == "Node" {
		return Workload{Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name}
	}
	if name, found := strings.CutSuffix(owner.Name, "-"+pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]); found && owner.Kind == "ReplicaSet" {
		return Workload{Kind: "Deployment", Namespace: pod.Namespace, Name: name}
	}
	return Workload{Kind: owner.Kind, Namespace: pod.Namespace, Name: owner.Name}
}

// addDaemonSet goes by the template, because the controller replaces the affinity in its pods.
func (a *Assessment) addDaemonSet(set *appsv1.DaemonSet) {
	workload, spec := Workload{Kind: DaemonSet, Namespace: set.Namespace, Name: set.Name}, &set.Spec.Template.Spec
	selects := selecting(spec)
	tolerates := func(node *v1.Node) bool {
		return !slices.ContainsFunc(node.Spec.Taints, func(taint v1.Taint) bool {
			// The taints for a Node's conditions come and go, and the controller tolerates most of them.
			passes := taint.Effect == v1.TaintEffectPreferNoSchedule || strings.HasPrefix(taint.Key, "node.kubernetes.io/")
			return !passes && !join.Tolerates(spec.Tolerations, taint)
		})
	}
	for _, node := range a.changing {
		// A pod outlives a NoSchedule taint that it does not tolerate.
		if selects(node.Node) && (tolerates(node.Node) || a.daemonPods[workload].Has(node.Name)) {
			a.note(workload, LosesPods, node, selects)
			a.note(workload, CannotReplace, node, tolerates)
		}
	}
}

func requiring(required *v1.NodeSelector) fit {
	selector := nodeaffinity.NewLazyErrorNodeSelector(required)
	return func(node *v1.Node) bool {
		matches, _ := selector.Match(node)
		return matches
	}
}

// nodesLostBy returns the Nodes that can mount a volume now, and could not afterwards.
func (a *Assessment) nodesLostBy(volume *v1.PersistentVolume) (lost []Node) {
	if volume.Spec.NodeAffinity == nil || volume.Spec.NodeAffinity.Required == nil {
		return nil
	}
	mounts := requiring(volume.Spec.NodeAffinity.Required)
	for _, node := range a.changing {
		if mounts(node.Node) && !mounts(a.planned[node.Name]) {
			lost = append(lost, node)
		}
	}
	return lost
}

// addVolume counts a lost Node if a pod uses the volume there, or if no Node is left for the volume.
func (a *Assessment) addVolume(volume *v1.PersistentVolume) {
	mounts := requiring(volume.Spec.NodeAffinity.Required)
	isStranded := !slices.ContainsFunc(slices.Collect(maps.Values(a.planned)), mounts)
	var usedOn sets.Set[string]
	if claim := volume.Spec.ClaimRef; claim != nil {
		usedOn = a.claims[types.NamespacedName{Namespace: claim.Namespace, Name: claim.Name}]
	}
	for _, node := range a.nodesLostBy(volume) {
		if isStranded || usedOn.Has(node.Name) {
			a.note(Workload{Kind: "PersistentVolume", Name: volume.Name}, CannotMount, node, mounts)
		}
	}
}

// note records a Harm if the workload fits the Node now, and would not afterwards. It blames each
// change that would do that alone. If none would, it blames those that do it together.
func (a *Assessment) note(workload Workload, effect Effect, node Node, fits fit) {
	if !fits(node.Node) || fits(a.planned[node.Name]) {
		return
	}
	blamed := slices.DeleteFunc(slices.Clone(node.Changes), func(change keys.Change) bool { return fits(node.after(change)) })
	if len(blamed) == 0 {
		blamed = node.Changes
	}
	for _, change := range blamed {
		insert(a.hurt, Harm{Change: change.Describe(), Workload: workload, Effect: effect}, node.Name)
	}
}

func insert[K comparable](all map[K]sets.Set[string], key K, node string) {
	if all[key] == nil {
		all[key] = sets.New[string]()
	}
	all[key].Insert(node)
}

// Harms returns all that has been found, sorted by change.
func (a *Assessment) Harms() (harms []Harm) {
	for _, set := range a.daemonSets {
		a.addDaemonSet(set)
	}
	for _, volume := range a.volumes {
		a.addVolume(volume)
	}
	for harm, nodes := range a.hurt {
		sooner := Harm{Change: harm.Change, Workload: harm.Workload, Effect: LosesPods}
		if harm.Effect == FailsAtRestart && a.hurt[sooner].IsSuperset(nodes) {
			continue
		}
		harm.Nodes = nodes.Len()
		harms = append(harms, harm)
	}
	slices.SortFunc(harms, func(x, y Harm) int {
		return cmp.Or(cmp.Compare(x.Change, y.Change), cmp.Compare(fmt.Sprint(x.Workload, x.Effect), fmt.Sprint(y.Workload, y.Effect)))
	})
	return harms
}
