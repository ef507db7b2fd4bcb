# RKE2. This replaces the stock controller manager. See docs/other-clusters.md.
# Use a HelmChart with bootstrap: true. Its chartContent is the packaged chart in base64, and its
# valuesContent is this file.
# Set failurePolicy: abort in it, or a failed preflight check uninstalls your controller manager.
# Change each value that is marked REPLACE.
mode: in-process
image:
  repository: registry.example.com/aws-node-labeler   # REPLACE with REGISTRY/aws-node-labeler
# The CNI may not start until this pod has initialized the Nodes.
hostNetworking: true
# RKE2 gives this label the value "true", where other distributions leave it empty.
nodeSelector:
  node-role.kubernetes.io/control-plane: "true"
tolerations:
- {key: node-role.kubernetes.io/control-plane, operator: Exists}
- {key: node-role.kubernetes.io/etcd, operator: Exists}
- {key: CriticalAddonsOnly, operator: Exists}
nodeLabeler:
  clusterID: prod   # REPLACE with the ID in the instances' tag kubernetes.io/cluster/ID
