package policy

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/rules"
)

// AWS and other controllers find resources, or take labels, by these tags. The tagger
// never writes them.
var (
	awsPrefixes      = []string{"aws:", "eks:"}
	reservedKeys     = []string{LegacyClusterTag, "CSIVolumeName"}
	reservedPrefixes = []string{ClusterTagPrefix, autoscalerPrefix, rolePrefix, "kubernetes.io/created-for/", "sigs.k8s.io/cluster-api-provider-aws/"}
	reservedDomains  = []string{"kops.k8s.io", "karpenter.sh", "karpenter.k8s.aws", "ebs.csi.aws.com", "node.k8s.amazonaws.com", "cluster.k8s.amazonaws.com"}
)

func isReservedTag(key string) bool {
	domain, _ := keys.Split(key)
	return slices.Contains(reservedKeys, key) || keys.HasAnyPrefix(strings.ToLower(key), awsPrefixes...) ||
		keys.HasAnyPrefix(key, reservedPrefixes...) || keys.IsWithin(domain, reservedDomains...)
}

// TagPattern selects tags to inherit. In it, * stands for any text and ? for one character.
type TagPattern struct {
	Text string
	glob *regexp.Regexp
}

// ParseTagPattern parses one entry of the tags to inherit.
func ParseTagPattern(entry string) (TagPattern, error) {
	if err := CheckTagKey(entry); err != nil {
		return TagPattern{}, err
	}
	if strings.Contains(entry, "=") {
		return TagPattern{}, errors.New("an inherited tag keeps its key; to rename one, write NEW: ${group-tag:OLD} under instanceTags. To match a '=' in a key, write '?'")
	}
	glob, err := rules.CompileGlobs(entry)
	return TagPattern{Text: entry, glob: glob}, err
}

// IsLiteral reports whether the pattern has no wildcard.
func (t TagPattern) IsLiteral() bool { return t.start() == t.Text }

// Match reports whether the pattern covers the key.
func (t TagPattern) Match(key string) bool { return t.glob.MatchString(key) }

// start returns what comes before the first wildcard.
func (t TagPattern) start() string {
	if i := strings.IndexAny(t.Text, "*?"); i >= 0 {
		return t.Text[:i]
	}
	return t.Text
}

// Inherits reports whether the tagger copies the tag with this key from the instance's
// group or node group. A wildcard never selects Name, nor a key that has a value of its own.
func (p *Policy) Inherits(key string) bool {
	_, named := p.instanceTag(key)
	return !named && slices.ContainsFunc(p.Inherited, func(pattern TagPattern) bool {
		return pattern.Text == key || key != NameTag && pattern.Match(key)
	}) && !isReservedTag(key)
}

// ReservedTagPatterns returns patterns for the keys that the tagger never writes.
func ReservedTagPatterns() []string {
	patterns := slices.Clone(reservedKeys)
	for _, prefix := range slices.Concat(awsPrefixes, reservedPrefixes) {
		patterns = append(patterns, prefix+"*")
	}
	for _, domain := range reservedDomains {
		patterns = append(patterns, domain+"/*")
	}
	return patterns
}

// NeverInherited returns patterns for the keys that the wildcards might match, and that
// the tagger never writes.
func (p *Policy) NeverInherited() []string {
	never := ReservedTagPatterns()
	if !p.Writes(NameTag) {
		never = slices.Insert(never, len(reservedKeys), NameTag)
	}
	return slices.DeleteFunc(never, func(reserved string) bool {
		start := TagPattern{Text: reserved}.start()
		return !slices.ContainsFunc(p.Inherited, func(pattern TagPattern) bool {
			return !pattern.IsLiteral() && (strings.HasPrefix(start, pattern.start()) || strings.HasPrefix(pattern.start(), start) && start != reserved)
		})
	})
}
