package impact

import (
	"cmp"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
)

// Misfit is a workload whose running pods no longer match their Nodes, because of one label. The
// kubelet kills such a pod when it next restarts.
type Misfit struct {
	Workload
	Key   string `json:"key"`
	Nodes int    `json:"nodes"`
	// Example is the first of those Nodes by name.
	Example string `json:"example"`
}

// Placements keeps what each running pod asks of its Node, and nothing else of the pod.
type Placements []placement

type placement struct {
	workload Workload
	node     string
	selector map[string]string
	affinity *v1.NodeSelector
}

// Add passes over a pod that asks for nothing.
func (p *Placements) Add(pod *v1.Pod) {
	at := placement{workload: WorkloadOf(pod), node: pod.Spec.NodeName, selector: pod.Spec.NodeSelector}
	if affinity := pod.Spec.Affinity; affinity != nil && affinity.NodeAffinity != nil {
		at.affinity = affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
	if isRunning(pod) && (len(at.selector) > 0 || at.affinity != nil) {
		*p = append(*p, at)
	}
}

// Misfits returns those on these Nodes, sorted by key.
func (p Placements) Misfits(nodes []v1.Node) (misfits []Misfit) {
	byName := map[string]*v1.Node{}
	for i := range nodes {
		byName[nodes[i].Name] = &nodes[i]
	}
	found := map[Misfit]sets.Set[string]{}
	for _, at := range p {
		if node := byName[at.node]; node != nil {
			for _, key := range at.failingKeys(node) {
				insert(found, Misfit{Workload: at.workload, Key: key}, node.Name)
			}
		}
	}
	for misfit, names := range found {
		misfit.Nodes, misfit.Example = names.Len(), slices.Min(names.UnsortedList())
		misfits = append(misfits, misfit)
	}
	slices.SortFunc(misfits, func(a, b Misfit) int {
		return cmp.Or(cmp.Compare(a.Key, b.Key), cmp.Compare(a.String(), b.String()))
	})
	return misfits
}

// failingKeys returns the labels by which the pod does not match the Node.
func (at placement) failingKeys(node *v1.Node) (failing []string) {
	for key, value := range at.selector {
		if has, isSet := node.Labels[key]; !isSet || has != value {
			failing = append(failing, key)
		}
	}
	if at.affinity == nil || requiring(at.affinity)(node) {
		return failing
	}
	for _, term := range at.affinity.NodeSelectorTerms {
		for _, expression := range term.MatchExpressions {
			alone := v1.NodeSelectorTerm{MatchExpressions: []v1.NodeSelectorRequirement{expression}}
			if !requiring(&v1.NodeSelector{NodeSelectorTerms: []v1.NodeSelectorTerm{alone}})(node) {
				failing = append(failing, expression.Key)
			}
		}
	}
	return failing
}
