package e2e

import (
	"fmt"
	"sync/atomic"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/aws-node-labeler/aws-node-labeler/tests/fakeaws"
	"github.com/aws-node-labeler/aws-node-labeler/tests/harness"
)

func (c *chaos) breakAWS() {
	codes := []string{"", "", "", fakeaws.Throttled, fakeaws.Internal, fakeaws.Hang, fakeaws.Expired, fakeaws.Lost}
	code, every, laterPagesOnly := codes[c.rand.IntN(len(codes))], 1+c.rand.Int32N(3), c.rand.IntN(3) == 0
	knobs := fakeaws.Knobs{
		Latency: 20 * time.Millisecond, LatencyPerMiB: time.Second, WriteLag: time.Duration(c.rand.IntN(3)) * 700 * time.Millisecond,
		VagueErrors: c.rand.IntN(2) == 0,
	}
	if laterPagesOnly {
		knobs.PageSize = 8
	}
	var calls atomic.Int32
	knobs.Fail = func(call fakeaws.Call) string {
		if call.Ours && (call.Continued || !laterPagesOnly) && calls.Add(1)%every == 0 {
			return code
		}
		return ""
	}
	c.aws.Set(knobs)
}

func (c *chaos) joinOne() {
	id := fmt.Sprintf("i-%017x", 1+len(c.ever))
	launch := fakeaws.Instance{ID: id, Group: "workers", Tags: tags{ns + "id": id, role + "worker": "", role + "control-plane": "", ns + "bad": "a b", pciLabel: "true"}}
	if n := len(c.freed); n > 0 && c.rand.IntN(2) == 0 {
		launch.PrivateDNSName, c.freed = c.freed[n-1], c.freed[:n-1]
	}
	launch.Age, launch.FullSize = time.Second, c.rand.IntN(4) == 0
	if c.rand.IntN(6) == 0 {
		launch.VisibleAt = time.Now().Add(time.Second)
	}
	m := &machine{instance: c.aws.Launch(launch), impostor: c.rand.IntN(8) == 0, rivals: sets.New[string]()}
	c.aws.Untag(id, fakeaws.FillerTag(49), fakeaws.FillerTag(48), fakeaws.FillerTag(47)) // This makes room for the tags that come later.
	node := harness.NodeFor(m.instance, c.holds...)
	if m.impostor {
		node.Name = "impostor-" + m.instance.ID
	}
	node.Labels[ns+"unbacked"] = "x"
	c.live[node.Name], c.ever[string(c.register(node).UID)] = m, m
}

func (c *chaos) delete(name string, m *machine) {
	for _, pod := range m.pods {
		if c.evicted(pod) {
			c.Errorf("pod %s was evicted from %s", pod, name)
		}
		c.must(c.cluster.Client.CoreV1().Pods(metav1.NamespaceDefault).Delete(c.Context(), pod, *metav1.NewDeleteOptions(0)))
	}
	c.must(c.admin.Delete(c.Context(), name, metav1.DeleteOptions{}))
	c.aws.Forget(m.instance.ID)
	delete(c.live, name)
	c.freed = append(c.freed, m.instance.PrivateDNSName)
}

func (c *chaos) editTags(_ string, m *machine) {
	choices := [][2]string{{caTaint + "flap", ":NoSchedule"}, {caTaint + "evict", "a:NoExecute"}, {caTaint + "evict", "b:NoExecute"}}
	tag := choices[c.rand.IntN(len(choices))]
	if c.aws.TagsOf(m.instance.ID)[tag[0]] != tag[1] {
		c.aws.Tag(m.instance.ID, tags{tag[0]: tag[1]})
	} else {
		c.aws.Untag(m.instance.ID, tag[0])
	}
}

// revoke deletes the tag of a restricted label, or puts it back. Half of the time,
// the kubelet resists.
func (c *chaos) revoke(name string, m *machine) {
	if n := len(m.revocations); n > 0 && m.revocations[n-1].until.IsZero() {
		m.revocations[n-1].until = time.Now()
		c.aws.Tag(m.instance.ID, tags{pciLabel: "true"})
		return
	}
	if resistance := []func(string, *machine){c.pad, c.floodStatus, nil, nil}[c.rand.IntN(4)]; resistance != nil {
		resistance(name, m)
	}
	c.aws.Untag(m.instance.ID, pciLabel)
	m.revocations = append(m.revocations, revocation{from: time.Now()})
}

func (c *chaos) runPod(name string, m *machine) {
	if c.hasOpened(name) == nil && c.history.Of(name)[0].UID == c.get(name).UID {
		c.pods++
		m.pods = append(m.pods, fmt.Sprint("pod-", c.pods))
		c.placePod(m.pods[len(m.pods)-1], name)
	}
}

// holdAgain brings a holding taint back, along with a new NoExecute in the tags.
func (c *chaos) holdAgain(name string, m *machine) {
	if c.hasOpened(name) != nil {
		return
	}
	c.runPod(name, m)
	c.aws.Tag(m.instance.ID, tags{caTaint + "evict": fmt.Sprint("again-", c.pods, ":NoExecute")})
	hold := []v1.Taint{harness.Startup, harness.Uninitialized}[c.rand.IntN(2)]
	c.edit(name, func(node *v1.Node) {
		dropTaint(hold.Key)(node)
		addTaint(hold)(node)
	})
}

// registerAgain deletes a Node whose kubelet and pods go on running.
func (c *chaos) registerAgain(name string, m *machine) {
	c.holdAgain(name, m)
	c.must(c.admin.Delete(c.Context(), name, metav1.DeleteOptions{}))
	node := harness.NodeFor(m.instance, c.holds...)
	node.Name, m.rivals, m.padded, m.registeredAgain = name, sets.New[string](), false, true
	uid := c.register(node).UID
	c.ever[string(uid)] = m
	c.eventually(name)
}

func (c *chaos) pad(name string, m *machine) {
	// A held Node that has no room for the record rightly never opens.
	if c.hasOpened(name) != nil {
		return
	}
	m.meddled, m.padded = true, true
	c.editAsKubelet(name, eraseRecordAndPad)
}

func (c *chaos) floodStatus(name string, _ *machine) {
	c.stopFlood()
	c.stopFlood = c.flood(name, 2, 3*time.Second)
}

func (c *chaos) editGroup(string, *machine) {
	c.aws.Tag("workers", tags{caLabel + "rev": fmt.Sprint(c.rand.IntN(100))})
}

func (c *chaos) rivalTaint(name string, m *machine) {
	if key := fmt.Sprint("rival-", c.rand.IntN(3)); m.rivals.Has(key) {
		m.rivals.Delete(key)
		c.edit(name, dropTaint(key))
	} else {
		m.rivals.Insert(key)
		c.edit(name, addTaint(noSchedule(key, "")))
	}
}

func (c *chaos) administer(name string, _ *machine) {
	c.edit(name, func(node *v1.Node) {
		node.Labels[adminLabel], node.Labels[adminRoleLabel], node.Labels[adminGrantedLabel] = "", "", ""
	})
}

func (c *chaos) meddle(name string, m *machine) {
	m.meddled = true
	lies := []func(*v1.Node){
		setLabel(ns+"id", "forged"),
		setLabel(ns+"unbacked", "x"),
		func(node *v1.Node) { delete(node.Annotations, record) },
		func(node *v1.Node) { node.Annotations[record] = `{"version":9}` },
		func(node *v1.Node) {
			node.Annotations[record] = fmt.Sprintf(`{"version":1,"labels":[%q,%q],"taints":{"rival-0:NoSchedule":"","rival-1:NoSchedule":""}}`, adminLabel, adminRoleLabel)
		},
	}
	lie := lies[c.rand.IntN(len(lies))]
	c.editAsKubelet(name, func(node *v1.Node) {
		if lie(node); m.padded {
			pad(node)
		}
	})
}

func (c *chaos) relabel(name string, _ *machine) {
	job := c.rand.IntN(3)
	c.edit(name, func(node *v1.Node) {
		if node.Labels["job"] = fmt.Sprint("job-", job); job == 0 {
			delete(node.Labels, "job")
		}
	})
}
