# Talos. This replaces the stock controller manager. See docs/other-clusters.md.
# 1. Render the chart with `helm template --no-hooks --kube-version VERSION --values values.yaml`.
# 2. Serve the result where the control plane can fetch it, and name that URL in
#    cluster.externalCloudProvider.manifests, in place of the stock manifest's.
# 3. Talos never replaces an object that exists. So on a running cluster, and for each upgrade,
#    also apply the result with kubectl.
# Change each value that is marked REPLACE.
mode: in-process
image:
  repository: registry.example.com/aws-node-labeler   # REPLACE with REGISTRY/aws-node-labeler
# The CNI may not start until this pod has initialized the Nodes.
hostNetworking: true
nodeLabeler:
  clusterID: prod   # REPLACE with the ID in the instances' tag kubernetes.io/cluster/ID
