# These are chart values. The scheduler avoids the Nodes that run an old launch template, for as
# long as others have room. Karpenter's instances are in no group, and it finds their drift
# itself. The key's domain tells cluster-autoscaler that new Nodes will not have the taint.
#
# Until an instance refresh has finished, the group shows its old template. So a later version of
# that template is never outdated, even after you set the group back. For a refresh to another
# template, set the group's template first, or the new Nodes are marked until the refresh ends.
nodeLabeler:
  policy:
    rules:
    - name: outdated
      match:
        outdated: "true"
      taints:
      - {key: status-taint.cluster-autoscaler.kubernetes.io/outdated, effect: PreferNoSchedule}
