package nodes

import (
	"cmp"
	"fmt"
	"strings"

	v1 "k8s.io/api/core/v1"
	coreinformers "k8s.io/client-go/informers/core/v1"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/join"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/machine"
)

const instanceIndex = "node-labeler/instance"

// Cache is the informer's Nodes, by name and by instance.
type Cache struct {
	informer cache.SharedIndexInformer
	lister   corelisters.NodeLister
	handlers []cache.ResourceEventHandlerRegistration
}

// NewCache indexes an informer that has not started yet.
func NewCache(nodes coreinformers.NodeInformer) (*Cache, error) {
	c := &Cache{informer: nodes.Informer(), lister: nodes.Lister()}
	err := c.informer.AddIndexers(cache.Indexers{
		instanceIndex: func(object any) ([]string, error) {
			if key := InstanceKey(object.(*v1.Node)); key != "" {
				return []string{key}, nil
			}
			return nil, nil
		},
	})
	if err != nil {
		return nil, fmt.Errorf("indexing Nodes by instance: %w", err)
	}
	return c, nil
}

// Get returns the Node, or nil if there is none. It must not be changed.
func (c *Cache) Get(name string) *v1.Node {
	node, err := c.lister.Get(name)
	if err != nil {
		return nil // A lister's only error is NotFound.
	}
	return node
}

// Names returns the name of every Node.
func (c *Cache) Names() []string {
	return c.informer.GetIndexer().ListKeys()
}

// HasSynced reports whether the first list of Nodes has arrived, and has been passed on.
func (c *Cache) HasSynced() bool {
	for _, handler := range c.handlers {
		if !handler.HasSynced() {
			return false
		}
	}
	return c.informer.HasSynced()
}

// InstanceKey returns the ID of the instance that the Node claims to be, or "".
//
// An uninitialized Node may lack its providerID. The stock cloud then goes by its
// name, so the key is the ID in that name, or else the name as a private DNS name.
// That is only a hint of what to read early. No label is ever planned from it.
func InstanceKey(node *v1.Node) string {
	if !join.AwaitsProviderID(node) {
		id, _ := machine.ParseProviderID(node.Spec.ProviderID)
		return string(id)
	}
	host, _, _ := strings.Cut(node.Name, ".")
	id, _ := machine.ParseProviderID(host)
	return cmp.Or(string(id), node.Name)
}

// Of returns the names of the Nodes that have this InstanceKey.
func (c *Cache) Of(key string) []string {
	// The only error is a missing index, which NewCache rules out.
	names, _ := c.informer.GetIndexer().IndexKeys(instanceIndex, key)
	return names
}

// Has reports whether any Node has this InstanceKey.
func (c *Cache) Has(key string) bool {
	return len(c.Of(key)) > 0
}

// OnChange calls changed with the name of each Node that is added, deleted, or
// changed in a way that a plan can see. Status updates are passed over. It must be called
// before the informer starts.
//
// added, unless it is nil, is called first for each Node that is new to the cache.
func (c *Cache) OnChange(changed func(name string), added func(node *v1.Node, inFirstList bool)) error {
	handler, err := c.informer.AddEventHandler(cache.ResourceEventHandlerDetailedFuncs{
		AddFunc: func(object any, inFirstList bool) {
			node := object.(*v1.Node)
			if added != nil {
				added(node, inFirstList)
			}
			changed(node.Name)
		},
		UpdateFunc: func(oldObject, object any) {
			old, node := oldObject.(*v1.Node), object.(*v1.Node)
			if added != nil && old.UID != node.UID {
				added(node, false)
			}
			if keys.Differs(old, node) {
				changed(node.Name)
			}
		},
		DeleteFunc: func(object any) {
			if name, err := cache.DeletionHandlingObjectToName(object); err == nil {
				changed(name.Name)
			}
		},
	})
	if err != nil {
		return fmt.Errorf("watching Nodes: %w", err)
	}
	c.handlers = append(c.handlers, handler)
	return nil
}
