# Pods go to Spot instances only if they tolerate this taint, or if no other Node has room.
#
# Karpenter takes PreferNoSchedule for a hard taint unless a NodePool declares a taint with that
# effect. So declare this taint in your Spot NodePool, or Karpenter will launch further Nodes for
# pods that would fit on these. That edit replaces the Nodes of the pool. See docs/karpenter.md.
apiVersion: tags.ec2.aws.amazon.com/v1alpha1
kind: NodeLabelerConfiguration
rules:
- match:
    lifecycle: [spot]
  taints:
  - {key: example.com/spot, value: "true", effect: PreferNoSchedule}
