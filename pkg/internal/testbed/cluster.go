package testbed

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path"
	"sync"
	"testing"
	"testing/synctest"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/kubernetes/scheme"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	restfake "k8s.io/client-go/rest/fake"
	clienttesting "k8s.io/client-go/testing"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"
)

var nodeResource = v1.SchemeGroupVersion.WithResource("nodes")

// The fake's watch panics and loses the event when its buffer is full. On a busy machine, the
// workers can write every Node before the informer reads one, so the usual 100 are too few.
func init() { watch.DefaultChanSize = 10_000 }

// Cluster is client-go's fake, with resource versions and merge patches for Nodes.
type Cluster struct {
	// Client is for the controllers. Tests write through the methods below.
	Client kubernetes.Interface

	t    *testing.T
	fake *fake.Clientset

	mu       sync.Mutex
	version  int
	attempts int
	admit    func(*v1.Node) error
	flooded  bool
	// failStatus, if set, may fail a call for a ConfigMap.
	failStatus func(verb string) error
	// lacksRights is set if it is RBAC that fails them.
	lacksRights bool
}

func newCluster(t *testing.T) *Cluster {
	c := &Cluster{t: t, fake: fake.NewSimpleClientset()}
	c.Client = clientset{Interface: c.fake, cluster: c}
	c.fake.PrependReactor("update", "nodes", func(action clienttesting.Action) (bool, runtime.Object, error) {
		node := action.(clienttesting.UpdateAction).GetObject().(*v1.Node).DeepCopy()
		c.mu.Lock()
		defer c.mu.Unlock()
		return true, node, c.writeLocked(node)
	})
	c.fake.PrependReactor("patch", "nodes", func(action clienttesting.Action) (bool, runtime.Object, error) {
		patch := action.(clienttesting.PatchAction)
		node, err := c.patch(patch.GetName(), patch.GetPatch())
		return true, node, err
	})
	c.fake.PrependReactor("*", "configmaps", c.serveConfigMap)
	c.fake.PrependReactor("create", "selfsubjectaccessreviews", c.reviewAccess)
	c.fake.PrependReactor("list", "pods", c.listPods)
	return c
}

// Create adds a Node, and returns its name once the controllers have seen it.
func (c *Cluster) Create(node *v1.Node) string {
	node.CreationTimestamp = metav1.Now()
	return c.Restore(node)
}

// Restore is Create for a Node that keeps its creation time.
func (c *Cluster) Restore(node *v1.Node) string {
	c.mu.Lock()
	c.version++
	node.ResourceVersion, node.UID = fmt.Sprint(c.version), types.UID(fmt.Sprint("uid-", c.version))
	err := c.fake.Tracker().Create(nodeResource, node, "")
	c.mu.Unlock()
	c.settle(err)
	return node.Name
}

// Edit changes a Node, and returns once the controllers have seen that.
func (c *Cluster) Edit(name string, change func(*v1.Node)) {
	c.mu.Lock()
	node := c.Get(name)
	if node.Annotations == nil {
		node.Annotations = map[string]string{}
	}
	change(node)
	err := c.storeLocked(node)
	c.mu.Unlock()
	c.settle(err)
}

// Delete removes a Node.
func (c *Cluster) Delete(name string) {
	c.settle(c.fake.Tracker().Delete(nodeResource, "", name))
}

// Get returns a copy of a Node, or nil if there is none.
func (c *Cluster) Get(name string) *v1.Node {
	object, _ := c.fake.Tracker().Get(nodeResource, "", name)
	node, _ := object.(*v1.Node)
	return node
}

// Admit has the controllers' writes refused for as long as admit returns an error.
func (c *Cluster) Admit(admit func(*v1.Node) error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.admit = admit
}

// Flood has every patch conflict that names a resource version, as if a kubelet never
// stopped writing.
func (c *Cluster) Flood(on bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.flooded = on
}

// Attempts counts the controllers' writes, refused ones included.
func (c *Cluster) Attempts() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.attempts
}

func (c *Cluster) settle(err error) {
	if err != nil {
		c.t.Fatal(err)
	}
	synctest.Wait()
}

func (c *Cluster) writeLocked(node *v1.Node) error {
	c.attempts++
	if stored := c.Get(node.Name); stored != nil && (stored.ResourceVersion != node.ResourceVersion || stored.UID != node.UID) {
		return apierrors.NewConflict(nodeResource.GroupResource(), node.Name, errors.New("the Node has changed"))
	}
	if c.admit != nil {
		if err := c.admit(node); apierrors.IsInternalError(err) {
			return err
		} else if err != nil {
			return apierrors.NewForbidden(nodeResource.GroupResource(), node.Name, err)
		}
	}
	// A write that changes nothing keeps the version. admit may have undone the change, as a mutating webhook can.
	if stored := c.Get(node.Name); stored != nil && !keys.Differs(stored, node) {
		return nil
	}
	return c.storeLocked(node)
}

func (c *Cluster) storeLocked(node *v1.Node) error {
	c.version++
	node.ResourceVersion = fmt.Sprint(c.version)
	return c.fake.Tracker().Update(nodeResource, node, "")
}

func (c *Cluster) patch(name string, patch []byte) (*v1.Node, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	stored := c.Get(name)
	if stored == nil {
		return nil, apierrors.NewNotFound(nodeResource.GroupResource(), name)
	}
	original, err1 := json.Marshal(stored)
	patched, err2 := jsonpatch.MergePatch(original, patch)
	node := &v1.Node{}
	if err := errors.Join(err1, err2, json.Unmarshal(patched, node)); err != nil {
		return nil, err
	}
	if c.flooded && bytes.Contains(patch, []byte(`"resourceVersion"`)) {
		node.ResourceVersion = "stale"
	}
	return node, c.writeLocked(node)
}

// servePatch answers the one request that goes through the REST client.
func (c *Cluster) servePatch(request *http.Request) (*http.Response, error) {
	patch, err := io.ReadAll(request.Body)
	if err != nil {
		return nil, err
	}
	response := &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {runtime.ContentTypeJSON}}}
	var answer runtime.Object
	answer, err = c.patch(path.Base(request.URL.Path), patch)
	if refusal, ok := errors.AsType[*apierrors.StatusError](err); ok {
		answer, response.StatusCode = &refusal.ErrStatus, int(refusal.ErrStatus.Code)
	} else if err != nil {
		return nil, err
	}
	body, err := runtime.Encode(scheme.Codecs.LegacyCodec(v1.SchemeGroupVersion), answer)
	response.Body = io.NopCloser(bytes.NewReader(body))
	return response, err
}

type clientset struct {
	kubernetes.Interface
	cluster *Cluster
}

func (c clientset) CoreV1() corev1client.CoreV1Interface {
	return coreV1{CoreV1Interface: c.Interface.CoreV1(), cluster: c.cluster}
}

type coreV1 struct {
	corev1client.CoreV1Interface
	cluster *Cluster
}

func (c coreV1) RESTClient() rest.Interface {
	return &restfake.RESTClient{
		GroupVersion: v1.SchemeGroupVersion, NegotiatedSerializer: scheme.Codecs.WithoutConversion(), Client: restfake.CreateHTTPClient(c.cluster.servePatch),
	}
}
