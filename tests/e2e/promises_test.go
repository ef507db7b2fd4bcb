package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/aws-node-labeler/aws-node-labeler/tests/fakeaws"
	"github.com/aws-node-labeler/aws-node-labeler/tests/harness"
)

// What an administrator puts on Nodes in the fault test. The first is outside
// the granted keys, the second is protected, and the third is granted.
const (
	adminLabel        = "node-restriction.kubernetes.io/admin"
	adminRoleLabel    = role + "master"
	adminGrantedLabel = role + "admins"
)

// maxReadsToRevoke bounds a revocation by the reads that it takes, so that the
// machine's speed matters little. Two are needed. The rest allow for tags that show
// late, and for new leaders, which start counting again.
const maxReadsToRevoke = 10

// revocation is a time without the tag for pciLabel. until is zero while it lasts.
type revocation struct{ from, until time.Time }

// machine is what the fault test knows about one Node.
type machine struct {
	instance fakeaws.Instance
	// impostor is set if the Node is not named after the instance.
	impostor bool
	// meddled is set once its kubelet has edited our labels or the record.
	meddled bool
	// registeredAgain is set once its Node was deleted, and the records with it.
	registeredAgain bool
	// rivals are the taints that another writer has on it.
	rivals sets.Set[string]
	// padded is set while its annotations are full.
	padded      bool
	pods        []string
	revocations []revocation
}

// checkPromises checks every version of one Node.
func checkPromises(m *machine, versions []harness.Version) error {
	var opened *v1.Node
	for i, version := range versions {
		node := version.Node
		checks := map[string]check{"control-plane keys are out of reach": noLabel(role + "control-plane")}
		if opened == nil && !harness.Held(node) {
			opened = node
		}
		if m.impostor {
			checks["a kubelet gains nothing by lying"] = all(noLabel(role+"worker"), noLabel(pciLabel), stillHeld)
		}
		if value, ok := node.Labels[ns+"id"]; ok && strings.HasPrefix(value, "i-") {
			checks["labels come from the Node's own instance"] = label(ns+"id", m.instance.ID)
		}
		if opened != nil {
			// These tags never change, so this is also "unknown is not empty".
			planned := []check{hasTaint("dedicated"), label(role+"worker", "")}
			if !m.meddled {
				planned = append(planned, label(ns+"id", m.instance.ID), label("group", "workers"))
			}
			checks["no gap"] = all(planned...)
		}
		if opened != nil && opened != node {
			checks["a tag edit never evicts"] = func(node *v1.Node) error {
				for _, taint := range node.Spec.Taints {
					if taint.Effect == v1.TaintEffectNoExecute && taint.Key == "evict" && !slices.ContainsFunc(versions[i-1].Spec.Taints, func(t v1.Taint) bool { return t.ToString() == taint.ToString() }) {
						return errors.New("got a NoExecute taint after it opened")
					}
				}
				return nil
			}
		}
		if i > 0 && label(adminLabel, "")(versions[i-1].Node) == nil {
			checks["it removes only what it set"] = all(label(adminLabel, ""), label(adminRoleLabel, ""), label(adminGrantedLabel, ""))
		}
		for promise, c := range checks {
			if err := c(node); err != nil {
				return fmt.Errorf("%q is broken in version %d of %s: %w", promise, i+1, node.Name, err)
			}
		}
	}
	return nil
}

// checkRevocations takes the times at which the instance was read.
func checkRevocations(m *machine, versions []harness.Version, reads []time.Time) error {
	for _, r := range m.revocations {
		var survived []string
		for _, at := range reads {
			// This is the version that the Node had at the time. The last one is left to converged.
			i := slices.IndexFunc(versions, func(v harness.Version) bool { return v.Seen.After(at) }) - 1
			if i >= 0 && at.After(r.from) && (r.until.IsZero() || at.Before(r.until)) && noLabel(pciLabel)(versions[i].Node) != nil {
				survived = append(survived, at.Format("15:04:05.0"))
			}
		}
		if len(survived) > maxReadsToRevoke {
			return fmt.Errorf("%s kept a label that was revoked at %s through the reads at %v", versions[0].Name, r.from.Format("15:04:05.0"), survived)
		}
	}
	return nil
}

func hasTaint(key string) check {
	return func(node *v1.Node) error {
		if !slices.ContainsFunc(node.Spec.Taints, func(t v1.Taint) bool { return t.Key == key }) {
			return fmt.Errorf("no taint %s in %v", key, node.Spec.Taints)
		}
		return nil
	}
}

// converged holds for a Node that agrees with AWS as it is now.
func (m *machine) converged(aws *fakeaws.Server) check {
	if m.impostor {
		return stillHeld
	}
	instanceTags := aws.TagsOf(m.instance.ID)
	checks := []check{open, noLabel(ns + "unbacked"), func(node *v1.Node) error {
		rivals := sets.New[string]()
		for _, taint := range node.Spec.Taints {
			if strings.HasPrefix(taint.Key, "rival-") {
				rivals.Insert(taint.Key)
			}
		}
		// A kubelet that spoils the record leaves its own taints in place.
		_, wanted := instanceTags[caTaint+"flap"]
		if has := hasTaint("flap")(node) == nil; !rivals.Equal(m.rivals) || wanted != has && (wanted || !m.meddled) {
			return fmt.Errorf("has the taints %v, want the rivals %v and flap=%t", node.Spec.Taints, sets.List(m.rivals), wanted)
		}
		return nil
	}}
	pci := noLabel(pciLabel)
	if instanceTags[pciLabel] != "" {
		pci = label(pciLabel, "true")
	}
	return all(append(checks, pci, label(ns+"id", m.instance.ID), label("rev", aws.TagsOf("workers")[caLabel+"rev"]),
		func(node *v1.Node) error {
			if instanceTags["Job"] != node.Labels["job"] && (node.Labels["job"] != "" || !m.registeredAgain) {
				return fmt.Errorf("the tag Job is %q, but the label is %q", instanceTags["Job"], node.Labels["job"])
			}
			return nil
		})...)
}

func TestPromiseCheckNoticesEachBreach(t *testing.T) {
	m := &machine{instance: fakeaws.Instance{ID: "i-1"}}
	good := harness.NodeFor(m.instance, noSchedule("dedicated", ""))
	good.Labels = tags{ns + "id": "i-1", "group": "workers", role + "worker": "", adminLabel: "", adminRoleLabel: "", adminGrantedLabel: ""}
	if err := checkPromises(m, []harness.Version{{Node: good}, {Node: good}}); err != nil {
		t.Fatal(err)
	}
	for promise, breach := range map[string]func(*v1.Node){
		"no gap":           dropTaint("dedicated"),
		"out of reach":     setLabel(role+"control-plane", ""),
		"never evicts":     addTaint(v1.Taint{Key: "evict", Effect: v1.TaintEffectNoExecute}),
		"only what it set": dropLabel(adminLabel),
	} {
		bad := good.DeepCopy()
		breach(bad)
		contains(t, fmt.Sprint(checkPromises(m, []harness.Version{{Node: good}, {Node: bad}})), promise)
	}
}

func TestRevocationCheckNoticesALateRemoval(t *testing.T) {
	start, with, without := time.Now(), harness.NodeFor(fakeaws.Instance{}), harness.NodeFor(fakeaws.Instance{})
	with.Labels[pciLabel] = "true"
	var reads []time.Time
	for i := range 30 {
		reads = append(reads, start.Add(time.Duration(i+1)*time.Second))
	}
	m := &machine{revocations: []revocation{{from: start}}}
	for removedAt, late := range map[int]bool{2: false, 20: true} {
		if err := checkRevocations(m, []harness.Version{{Node: with, Seen: start}, {Node: without, Seen: reads[removedAt]}}, reads); (err != nil) != late {
			t.Errorf("removed at read %d: got %v", removedAt, err)
		}
	}
}
