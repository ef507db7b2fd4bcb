# These are chart values. The scheduler avoids the Nodes that run an old launch template, for as
# long as others have room. Karpenter's instances are in no group, and it finds their drift
# itself.
nodeLabeler:
  policy:
    rules:
    - name: outdated
      match:
        outdated: "true"
      taints:
      - {key: example.com/outdated, effect: PreferNoSchedule}
