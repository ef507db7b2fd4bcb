# kubeadm. This replaces the stock controller manager. See docs/other-clusters.md.
# Install it after kubeadm init. The pod uses the role of the control plane's instances.
# Change each value that is marked REPLACE.
mode: in-process
image:
  repository: registry.example.com/aws-node-labeler   # REPLACE with REGISTRY/aws-node-labeler
# The CNI may not start until this pod has initialized the Nodes.
hostNetworking: true
nodeLabeler:
  clusterID: prod   # REPLACE with the ID in the instances' tag kubernetes.io/cluster/ID
