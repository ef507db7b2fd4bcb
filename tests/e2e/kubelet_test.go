package e2e

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/aws-node-labeler/aws-node-labeler/tests/harness"
)

const (
	allowPCI = "--node-labeler-allowed-prefixes=" + pciLabel
	padding  = "padding"
)

// pad fills the Node's annotations to the API server's limit.
func pad(node *v1.Node) {
	delete(node.Annotations, padding)
	room := apivalidation.TotalAnnotationSizeLimitB - len(padding)
	for key, value := range node.Annotations {
		room -= len(key) + len(value)
	}
	node.Annotations[padding] = strings.Repeat("x", room)
}

func eraseRecordAndPad(node *v1.Node) {
	delete(node.Annotations, record)
	pad(node)
}

// flood has a kubelet patch its status in loops, until stop or for at most limit.
func (e *env) flood(name string, loops int, limit time.Duration) (stop func()) {
	ctx, cancel := context.WithTimeout(e.Context(), limit)
	var wg sync.WaitGroup
	for loop := range loops {
		kubelet := e.cluster.Kubelet(name)
		wg.Go(func() {
			for i := 0; ctx.Err() == nil; i++ {
				patch := fmt.Appendf(nil, `{"status":{"nodeInfo":{"bootID":"%d-%d"}}}`, loop, i)
				if _, err := kubelet.Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{}, "status"); err != nil {
					time.Sleep(100 * time.Millisecond)
				}
			}
		})
	}
	stop = func() { cancel(); wg.Wait() }
	e.Cleanup(stop)
	return stop
}

func TestKubeletCannotKeepARevokedLabel(t *testing.T) {
	for name, resist := range map[string]func(e *env, name string){
		"padding":                    func(e *env, name string) { e.editAsKubelet(name, pad) },
		"padding in place of record": func(e *env, name string) { e.editAsKubelet(name, eraseRecordAndPad) },
		"flooding":                   func(e *env, name string) { e.flood(name, 4, 2*timeout) },
		"both": func(e *env, name string) {
			e.editAsKubelet(name, eraseRecordAndPad)
			e.flood(name, 4, 2*timeout)
		},
	} {
		t.Run(name, func(t *testing.T) {
			e := newEnv(t)
			e.standalone(fastResync, autoscalerTags, allowPCI, allowRoles)
			instance := e.launch(tags{pciLabel: "true", role + "tier": "gold", role + "last": ""})
			name := e.join(instance, harness.Startup)
			e.opensWith(name, label(pciLabel, "true"))
			e.edit(name, setLabel(role+"admins", ""))
			resist(e, name)

			// The new label and the new taint make the record grow.
			e.aws.Untag(instance.ID, pciLabel)
			e.aws.Tag(instance.ID, tags{role + "tier": "lead", role + "a-new-label-with-a-longer-key-than-the-revoked-one": "", caTaint + "t": ":NoSchedule"})
			e.eventually(name, noLabel(pciLabel), label(role+"tier", "lead"))

			t.Log("the next revocation lands too, and takes nothing else along")
			e.aws.Untag(instance.ID, role+"last")
			e.eventually(name, noLabel(role+"last"), label(role+"admins", ""))
		})
	}
}

func TestFullNodeStillGetsANewTaintAndSaysWhatItLacks(t *testing.T) {
	e := newEnv(t)
	e.standalone(fastResync, autoscalerTags)
	instance := e.aws.Launch(webInstance)
	name := e.join(instance, harness.Startup)
	e.eventually(name, open)
	e.editAsKubelet(name, pad)
	e.aws.Tag(instance.ID, tags{caTaint + "quarantine": ":NoSchedule", caLabel + "new": "x"})
	e.eventually(name, taints("quarantine:NoSchedule"))
	e.waitEvent(name, "LabelsPending", "the API server refused the write", "annotations")
}

func TestRecordWithoutASealRemovesNoRestrictedLabel(t *testing.T) {
	e := newEnv(t)
	e.standalone(fastResync, allowPCI)
	name := e.join(e.aws.Launch(webInstance), harness.Startup)
	e.opensWith(name, noLabel(seal))
	e.edit(name, setLabel(pciLabel, "true"))
	e.editAsKubelet(name, func(node *v1.Node) { node.Annotations[record] = "{" })
	e.waitEvent(name, "RecordTampered")
	e.resyncs(2)
	e.now(name, label(pciLabel, "true"))
}
