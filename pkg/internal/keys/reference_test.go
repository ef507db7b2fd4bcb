package keys

import (
	"slices"
	"strings"
	"testing"

	"github.com/aws-node-labeler/aws-node-labeler/tests/golden"
)

// ReservedTags is set in reserved_test.go, since this package cannot import the one that has them.
var ReservedTags []string

func TestReferencesAreCurrent(t *testing.T) {
	list := func(lists ...[]string) string {
		return "`" + strings.Join(slices.Concat(lists...), "`, `") + "`"
	}
	golden.Check(t, "../../../docs/keys.md", `<!-- Generated from the code by `+"`make generate`"+`. -->

# Keys

## Protected labels and taints

These are never set, changed or removed, in any letter case.

- Under `+list([]string{roleDomain})+`, the roles `+list(controlPlaneRoles)+`.
- `+list(roleByValueKeys)+`, with one of those roles as the value.
- The keys `+list(controlPlaneKeys, protectedKeys)+`.
- All keys in these domains and their subdomains: `+list(protectedDomains)+`.

Any other key under kubernetes.io or k8s.io is *restricted*: it needs an allowed prefix or a rule. The rest are *ordinary*.

## Protected annotations

No rule may name one under `+list([]string{Namespace, "alpha.kubernetes.io/"})+`, or in these domains and their subdomains: `+list(protectedAnnotationDomains)+`.

## Holds

The labeler always lifts these taints, and no tag or rule can set them: `+list(BuiltInHolds)+`. See [The hold](hold.md).

## Other agents' taints

Apart from the holds, these are never added or removed: `+list(nodeLifecycleTaints)+`, any named agent-not-ready, those of cluster-autoscaler, Karpenter and the cloud controller manager,
and all under `+list(startupTaintDomains)+`. A taint under `+list([]string{statusTaintDomain})+`, or one whose name ends in not-ready, can come only from a rule.

## Hints for cluster-autoscaler

Some node-template tags only tell the autoscaler what another component will set. The labeler leaves out those for a protected key, a denied key or a CSI driver's topology.
Unless an allowed prefix names them, it also leaves out `+list(discoveredKeys)+`, and the keys that start with `+list([]string{"feature.node.kubernetes.io/"}, discoveredStarts)+`.

## Reserved tags

The tagger never writes `+list(ReservedTags)+`.
`)
}
