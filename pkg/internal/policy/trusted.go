package policy

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/rules"
)

// DetachedTag is what kOps puts on an instance that it takes out of its group in a rolling update.
// The labeler leaves the running Node of such an instance as it is.
const DetachedTag = "kops.k8s.io/detached-from-asg"

// TagKeys is a set of tag keys.
type TagKeys struct {
	// Exact has whole keys, and Starts the starts of keys. Both are sorted.
	Exact, Starts []string
}

// TrustedTags returns the keys of the tags that can give a Node a label, an annotation
// or a taint, on whichever resource they are.
func (p *Policy) TrustedTags() TagKeys {
	exact, starts := sets.New[string](), sets.New(keys.Namespace)
	for _, prefix := range p.Allowed {
		if key, isWholeKey := prefix.Start(); isWholeKey {
			exact.Insert(key)
		} else {
			starts.Insert(key)
		}
	}
	for _, imported := range p.Imports {
		exact.Insert(imported.Tag)
	}
	// The tagger can pass a tag on under a key that is read, so its sources count too.
	for _, fact := range p.Facts() {
		if fact.Key != "" && !fact.IsFromNode() {
			exact.Insert(fact.Key)
		}
	}
	if p.AutoscalerTags {
		starts.Insert(NodeTemplatePrefix)
	}
	if p.NodegroupTags || p.Uses(rules.FactNodegroupTag) {
		exact.Insert(NodegroupNameTag, NodegroupClusterTag)
	}
	exact.Insert(ClusterNameTags...)
	exact.Insert(DetachedTag)
	if p.ClusterID != "" {
		exact.Insert(ClusterTagPrefix + p.ClusterID)
	} else {
		// The controller will find the ID by itself, so it may be any.
		starts.Insert(ClusterTagPrefix)
	}
	// Nobody can write a key that starts with aws:.
	return TagKeys{Exact: slices.DeleteFunc(sets.List(exact), func(key string) bool { return keys.HasAnyPrefix(key, "aws:") }), Starts: sets.List(starts)}
}
