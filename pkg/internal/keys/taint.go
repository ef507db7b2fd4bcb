package keys

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/suggest"
)

// ErrNoEffect is returned for a taint tag that has a value alone, as eksctl
// writes it.
var ErrNoEffect = errors.New("it has no effect; write VALUE:NoSchedule, VALUE:PreferNoSchedule or VALUE:NoExecute")

var effects = []string{
	string(v1.TaintEffectNoSchedule), string(v1.TaintEffectPreferNoSchedule), string(v1.TaintEffectNoExecute),
}

// ParseEffect accepts Kubernetes' spelling and the EKS API's (NO_SCHEDULE), in
// any letter case.
func ParseEffect(text string) (v1.TaintEffect, error) {
	if effect, found := findEffect(text); found {
		return effect, nil
	}
	return "", suggest.UnknownName("effect", text, effects)
}

func findEffect(text string) (v1.TaintEffect, bool) {
	squeezed := strings.ReplaceAll(strings.TrimSpace(text), "_", "")
	for _, effect := range effects {
		if strings.EqualFold(squeezed, effect) {
			return v1.TaintEffect(effect), true
		}
	}
	return "", false
}

// IsTaintValue reports whether ParseTaintValue would accept the text. It is much cheaper
// for other text, since it looks for no suggestion to put into an error.
func IsTaintValue(text string) bool {
	i := strings.LastIndex(text, ":")
	_, found := findEffect(text[i+1:])
	return i >= 0 && found
}

// ParseTaintValue splits the value of a cluster-autoscaler taint tag,
// "value:Effect" or ":Effect". It does not check the value.
func ParseTaintValue(text string) (string, v1.TaintEffect, error) {
	i := strings.LastIndex(text, ":")
	if i < 0 {
		if effect, found := findEffect(text); found {
			return "", "", fmt.Errorf("it has no colon; write :%s", effect)
		}
		return "", "", ErrNoEffect
	}
	effect, err := ParseEffect(text[i+1:])
	if err != nil {
		return "", "", err
	}
	return text[:i], effect, nil
}

// startupTaintDomains are set aside for the startup taints of other agents.
var startupTaintDomains = []string{
	"startup-taint.cluster-autoscaler.kubernetes.io",
	"ignore-taint.cluster-autoscaler.kubernetes.io",
	"readiness.k8s.io",
}

// IsLifecycleTaint reports whether the key is another agent's startup or
// lifecycle taint, or lies in a domain set aside for startup taints.
func IsLifecycleTaint(key string) bool {
	domain, _ := Split(strings.ToLower(key))
	return isAgentTaint(key) || slices.Contains(startupTaintDomains, domain)
}

// nodeLifecycleTaints are Kubernetes' own. Operators use other keys of their domain.
var nodeLifecycleTaints = []string{
	v1.TaintNodeNotReady, v1.TaintNodeUnreachable, v1.TaintNodeUnschedulable, v1.TaintNodeMemoryPressure, v1.TaintNodeDiskPressure,
	v1.TaintNodePIDPressure, v1.TaintNodeNetworkUnavailable, v1.TaintNodeOutOfService,
}

// isAgentTaint reports whether a known agent adds and removes the taint.
func isAgentTaint(key string) bool {
	domain, name := Split(strings.ToLower(key))
	return name == "agent-not-ready" || slices.Contains(nodeLifecycleTaints, strings.ToLower(key)) ||
		slices.Contains([]string{"node.cloudprovider.kubernetes.io", "karpenter.sh"}, domain) ||
		slices.Contains([]string{"ToBeDeletedByClusterAutoscaler", "DeletionCandidateOfClusterAutoscaler"}, key)
}

// statusTaintDomain has the taints that cluster-autoscaler leaves out when it takes a real Node as
// the template of its group. Any other taint that passes would stop it from growing that group.
const statusTaintDomain = "status-taint.cluster-autoscaler.kubernetes.io"

// IsRuleOnlyTaint reports whether the key is named as agents name the taints that they add and
// remove. In a tag, such a key only tells the autoscaler what a Node registers with.
func IsRuleOnlyTaint(key string) bool {
	domain, name := Split(strings.ToLower(key))
	return domain == statusTaintDomain || name == "not-ready" || strings.HasSuffix(name, "-not-ready")
}
