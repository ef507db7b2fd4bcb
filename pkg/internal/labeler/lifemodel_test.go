package labeler

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/record"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/testbed"
	"github.com/aws-node-labeler/aws-node-labeler/tests/fakeaws"
	"github.com/aws-node-labeler/aws-node-labeler/tests/harness"
)

var modelJoins = flag.Int("model.joins", 200, "number of Nodes that the model test takes through their lives")

const (
	stepsPerLife = 30

	role         = "node-role.kubernetes.io/"
	gpu          = role + "gpu"
	adminsLabel  = role + "admins"
	adminsTaint  = "admins"
	controlPlane = role + "control-plane"
	unbacked     = keys.Namespace + "unbacked"
	filler       = "example.com/filler"

	caLabel = policy.NodeTemplatePrefix + "label/"
	caTaint = policy.NodeTemplatePrefix + "taint/"
)

// labelOfTag is the model's own idea of what the tags yield. Each tag is valid.
var labelOfTag = map[string]string{team: team, caLabel + "tier": "tier", pci: pci, gpu: gpu}

// setUp is what the model knows about a policy.
type setUp struct{ grantsPCI, wrongCluster bool }

// world is one Node's life under the real reconciler, with a kubelet that works against it.
type world struct {
	rig
	rand     *rand.Rand
	log      []string
	instance fakeaws.Instance
	name     string
	flooded  bool

	// mu guards the rest, which the checks of the labeler's writes read.
	mu    sync.Mutex
	tags  fakeaws.Tags
	setUp setUp
	// reads has the tags that this leader's calls were answered with, the latest last.
	reads []fakeaws.Tags
	pods  []*v1.Pod
	// gotPod is set once a pod has landed since the Node last registered, and seenOpen once
	// this leader has seen it open.
	everOpen, gotPod, seenOpen bool
	broken                     error
}

// TestPromisesHoldInTheModel takes Nodes through random lives, and checks the promises at
// each write and after each step. One Node never reaches the limit.
func TestPromisesHoldInTheModel(t *testing.T) {
	for life := range sequences(*modelJoins) {
		t.Run(fmt.Sprint(life), func(t *testing.T) {
			testbed.Run(t, func(b *testbed.Bed) {
				w := &world{rig: rig{Bed: b, stop: func() {}}, rand: rand.New(rand.NewPCG(*modelSeed, uint64(life)))}
				if err := w.live(); err != nil {
					b.Fatalf("seed %d: %v\nafter: %s", *modelSeed, err, strings.Join(w.log, "; "))
				}
			})
		})
	}
}

func (w *world) live() error {
	w.instance = w.AWS.Launch(fakeaws.Instance{Foreign: true, Age: time.Hour})
	w.name = w.instance.PrivateDNSName
	w.setTags(fakeaws.Tags{controlPlane: "", "kubernetes.io/cluster/" + fakeaws.ClusterID: "owned"})
	w.AWS.Set(fakeaws.Knobs{Fail: w.noteRead})
	w.Cluster.Admit(w.admit)
	for range w.rand.IntN(6) {
		w.editTag()
	}
	w.startWith(setUp{grantsPCI: true})
	// A leader that has yet to write the status would leave the next one a lost status.
	w.Sleep(time.Second)
	w.register()
	steps := []func(){
		w.editTag, w.editTag, w.editTag, w.read, w.read, w.read, w.read, w.readWithoutTags, w.restartWithAny,
		w.spoil, w.fill, w.flood, w.forgeLabel, w.administer, w.takeOff, w.holdAgain, w.placePod, w.registerAgain,
	}
	for range stepsPerLife {
		pick(w.rand, steps...)()
		// A change needs a moment to be counted, so the step must not end just after a read.
		for reads := -1; reads != w.readCount(); w.Sleep(5 * time.Second) {
			reads = w.readCount()
		}
		if err := w.checkAtRest(); err != nil {
			return err
		}
	}
	return nil
}

func (w *world) note(parts ...string) { w.log = append(w.log, strings.Join(parts, " ")) }

func (w *world) locked(do func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	do()
}

func (w *world) setTags(tags fakeaws.Tags) {
	w.AWS.Untag(w.instance.ID, slices.Collect(maps.Keys(w.tags))...)
	w.AWS.Tag(w.instance.ID, tags)
	w.locked(func() { w.tags = tags })
}

func (w *world) noteRead(fakeaws.Call) string {
	w.locked(func() { w.reads = append(w.reads, w.tags) })
	return ""
}

func (w *world) readCount() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.reads)
}

func (w *world) editTag() {
	key := pick(w.rand, team, caLabel+"tier", pci, pci, gpu, caTaint+"soft", caTaint+"hard")
	value := pick(w.rand, "a", "b", "") + fakeaws.Tags{caTaint + "soft": ":NoSchedule", caTaint + "hard": ":NoExecute"}[key]
	tags := maps.Clone(w.tags)
	if tags[key] = value; w.rand.IntN(3) == 0 {
		delete(tags, key)
		value = "(deleted)"
	}
	w.note("tag", key, value)
	w.setTags(tags)
}

func (w *world) read() {
	w.note("read")
	w.Sleep(time.Minute)
}

func (w *world) readWithoutTags() {
	if tags := w.tags; !harness.Held(w.Cluster.Get(w.name)) && w.rand.IntN(2) == 0 {
		w.note("read without tags")
		w.setTags(fakeaws.Tags{})
		w.Sleep(time.Minute)
		w.setTags(tags)
	}
}

func (w *world) restartWithAny() {
	w.startWith(pick(w.rand, setUp{grantsPCI: true}, setUp{}, setUp{grantsPCI: true, wrongCluster: true}))
}

func (w *world) startWith(s setUp) {
	w.note(fmt.Sprintf("start with %+v", s))
	w.stop()
	args := []string{"--" + policy.FlagAutoscalerTags, "--" + policy.FlagAllowedPrefixes + "=" + role, "--" + policy.FlagClusterID + "=" + fakeaws.ClusterID}
	if s.wrongCluster {
		args[2] += "x"
	}
	if s.grantsPCI {
		args = append(args, allowPCI)
	}
	node := w.Cluster.Get(w.name)
	w.locked(func() { w.setUp, w.reads, w.seenOpen = s, nil, node != nil && !harness.Held(node) })
	// The new leader's writes already read w.Bed, so that field stays as it is.
	started := standalone(w.Bed, args...)
	w.c, w.stop = started.c, started.stop
}

func (w *world) register() {
	w.note("register")
	w.Cluster.Flood(false)
	w.locked(func() { w.everOpen, w.gotPod, w.seenOpen, w.flooded = false, false, false, false })
	node := harness.NodeFor(w.instance, harness.Startup)
	node.Labels[unbacked] = "x"
	w.Cluster.Create(node)
}

func (w *world) registerAgain() {
	if w.rand.IntN(3) == 0 {
		w.Cluster.Delete(w.name)
		w.register()
	}
}

func (w *world) spoil() {
	key, text := record.Annotation, pick(w.rand, "", "{", `{"version":2}`,
		`{"version":1,"labels":["`+adminsLabel+`","kubernetes.io/hostname"],"taints":{"admins:NoSchedule":""},"theirs":{"`+pci+`":"a"}}`)
	if w.rand.IntN(3) == 0 {
		key, text = record.NotesAnnotation, fmt.Sprintf(`{"keys":[{"key":"label %s","was":"=a","at":%d,"kind":"overwritten"}]}`, pci, time.Now().Unix())
	}
	w.note("the kubelet sets", key, "to", text)
	w.Cluster.Edit(w.name, func(node *v1.Node) {
		if node.Annotations[key] = text; text == "" {
			delete(node.Annotations, key)
		}
		// The API server would not take more than fits from the kubelet either.
		if _, full := node.Annotations[filler]; full {
			fillUp(node)
		}
	})
}

// fill leaves no room for the annotations to grow, or makes room again.
func (w *world) fill() {
	w.Cluster.Edit(w.name, func(node *v1.Node) {
		_, full := node.Annotations[filler]
		w.note("full is", fmt.Sprint(!full))
		if full {
			delete(node.Annotations, filler)
		} else {
			fillUp(node)
		}
	})
}

func fillUp(node *v1.Node) {
	node.Annotations[filler] = ""
	room := apivalidation.TotalAnnotationSizeLimitB
	for key, value := range node.Annotations {
		room -= len(key) + len(value)
	}
	node.Annotations[filler] = strings.Repeat("x", room)
}

func (w *world) flood() {
	w.flooded = !w.flooded
	w.note("flooded is", fmt.Sprint(w.flooded))
	w.Cluster.Flood(w.flooded)
}

func (w *world) forgeLabel() {
	key := pick(w.rand, unbacked, team, "tier")
	w.note("the kubelet sets", key)
	w.Cluster.Edit(w.name, setLabel(key, "forged"))
}

func (w *world) administer() {
	w.note("an administrator adds a label and a taint")
	w.Cluster.Edit(w.name, func(node *v1.Node) {
		if node.Labels[adminsLabel] = ""; !hasTaint(node, adminsTaint) {
			node.Spec.Taints = append(node.Spec.Taints, v1.Taint{Key: adminsTaint, Effect: v1.TaintEffectNoSchedule})
		}
	})
}

func (w *world) takeOff() {
	key := pick(w.rand, pci, gpu, "soft", "hard")
	// A seal cannot name a label that went while the labeler had no word on it, as
	// docs/development/formats.md says.
	if current, _ := w.lastReads(); key == "soft" || key == "hard" || w.calledFor(current, key) {
		w.note("an administrator removes", key)
		w.Cluster.Edit(w.name, func(node *v1.Node) {
			delete(node.Labels, key)
			node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(t v1.Taint) bool { return t.Key == key })
		})
	}
}

func (w *world) holdAgain() {
	w.note("the startup taint comes back")
	w.Cluster.Edit(w.name, func(node *v1.Node) {
		if !harness.Held(node) {
			node.Spec.Taints = append(node.Spec.Taints, harness.Startup)
		}
	})
}

func (w *world) placePod() {
	if !harness.Held(w.Cluster.Get(w.name)) {
		w.note("a pod lands")
		pod := w.Cluster.Place(w.name)
		w.locked(func() { w.pods, w.gotPod = append(w.pods, pod), true })
	}
}

func hasTaint(node *v1.Node, key string) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(t v1.Taint) bool { return t.Key == key })
}

// lastReads returns empty tags for a read that has not been made, or that showed none.
func (w *world) lastReads() (current, previous fakeaws.Tags) {
	reads := append([]fakeaws.Tags{nil, nil}, w.reads...)
	return reads[len(reads)-1], reads[len(reads)-2]
}

// calledFor reports whether the read has a tag for the label, and the policy lets it through.
func (w *world) calledFor(read fakeaws.Tags, label string) bool {
	for tag := range read {
		if labelOfTag[tag] == label {
			return label != pci || w.setUp.grantsPCI
		}
	}
	return false
}

func (w *world) admit(next *v1.Node) error {
	if err := apivalidation.ValidateAnnotationsSize(next.Annotations); err != nil {
		return err
	}
	w.locked(func() {
		node := w.Cluster.Get(w.name)
		if err := w.checkWrite(node, next); err != nil && w.broken == nil {
			w.broken = fmt.Errorf("%w: from %v %v to %v %v", err, node.Labels, node.Spec.Taints, next.Labels, next.Spec.Taints)
		}
		w.everOpen, w.seenOpen = w.everOpen || !harness.Held(next), w.seenOpen || !harness.Held(next)
	})
	return nil
}

func (w *world) checkWrite(node, next *v1.Node) error {
	current, previous := w.lastReads()
	if _, set := next.Labels[controlPlane]; set || next.Labels[v1.LabelHostname] != w.name {
		return errors.New("a protected key was touched")
	}
	if hasTaint(node, adminsTaint) && !hasTaint(next, adminsTaint) {
		return errors.New("it removed an administrator's taint")
	}
	// Nothing tells such a Node from a new one, so it loses a namespace label after one read.
	looksNew := !w.seenOpen && !record.IsSealed(node) && !w.gotPod
	for key, value := range node.Labels {
		_, kept := next.Labels[key]
		madeUp := key == unbacked || !w.everOpen || looksNew && keys.InNamespace(key) || value == "forged"
		switch {
		case kept || key == record.SealLabel:
		case key == adminsLabel:
			return errors.New("it removed an administrator's label")
		case key == pci && w.calledFor(current, pci) && current[pci] != value && lacksATaint(next, current):
			// The old value is revoked at once, and the new one waits for the taint.
		case !madeUp && (len(current) == 0 || len(previous) == 0 || w.calledFor(current, key) || w.calledFor(previous, key)):
			return errors.New("it removed a label before two reads agreed that its tag is gone")
		}
	}
	for key, value := range next.Labels {
		old, had := node.Labels[key]
		// What a kubelet has forged may be put back as it was.
		repairs := old == "forged" || key == "tier" && value == "forged"
		if (!had || old != value) && key != record.SealLabel && !repairs && (w.setUp.wrongCluster || !w.calledFor(current, key)) {
			return errors.New("it set a label that AWS does not call for")
		}
	}
	for _, taint := range next.Spec.Taints {
		for _, pod := range w.pods {
			if taint.Effect == v1.TaintEffectNoExecute && !slices.Contains(pod.Spec.Tolerations, v1.Toleration{Key: taint.Key, Value: taint.Value, Effect: taint.Effect}) {
				return errors.New("it evicted a pod")
			}
		}
	}
	if !w.everOpen && !harness.Held(next) {
		return w.checkNoGap(next, current)
	}
	return nil
}

// lacksATaint reports whether the read calls for a taint that the Node lacks, or has with another value.
func lacksATaint(node *v1.Node, read fakeaws.Tags) bool {
	for tag, text := range read {
		key, isTaint := strings.CutPrefix(tag, caTaint)
		value, _, _ := strings.Cut(text, ":")
		if isTaint && !slices.ContainsFunc(node.Spec.Taints, func(t v1.Taint) bool { return t.Key == key && t.Value == value }) {
			return true
		}
	}
	return false
}

func (w *world) checkNoGap(opened *v1.Node, read fakeaws.Tags) error {
	for tag, value := range read {
		key, isLabel := labelOfTag[tag]
		got, has := opened.Labels[key]
		if isLabel && len(w.pods) == 0 && !w.setUp.wrongCluster && w.calledFor(read, key) && (!has || got != value) {
			return fmt.Errorf("it opened without the label %s", key)
		}
		key, isTaint := strings.CutPrefix(tag, caTaint)
		if isTaint && !hasTaint(opened, key) && (key == "soft" || len(w.pods) == 0) {
			return fmt.Errorf("it opened without the taint %s", key)
		}
	}
	return nil
}

// checkAtRest expects a revoked label to be gone, whatever the kubelet does.
func (w *world) checkAtRest() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	current, previous := w.lastReads()
	if w.broken != nil || !w.everOpen || len(current) == 0 || len(previous) == 0 {
		return w.broken
	}
	node := w.Cluster.Get(w.name)
	if !w.seenOpen && !record.IsSealed(node) {
		return nil
	}
	// A Node's Changes are written together, so they all wait if the latest read is the first to
	// lack some tag. A Revocation does not wait for them.
	changesWait := slices.ContainsFunc(slices.Collect(maps.Keys(previous)), func(tag string) bool {
		_, stillThere := current[tag]
		return !stillThere
	})
	for _, key := range []string{pci, gpu, team} {
		switch value, has := node.Labels[key]; {
		case changesWait && key != pci:
		case !has || value == "forged":
			// The repair of a forged label may be slowed down.
		case !w.calledFor(current, key) && !w.calledFor(previous, key):
			return fmt.Errorf("the revoked label %s is still there: %v", key, node.Labels)
		case w.calledFor(current, key) && !w.setUp.wrongCluster && value != current[key]:
			return fmt.Errorf("the label %s still has its old value: %v", key, node.Labels)
		}
	}
	return nil
}
