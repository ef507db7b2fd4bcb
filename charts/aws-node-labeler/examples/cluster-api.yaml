# Cluster API. This replaces the stock controller manager. See docs/other-clusters.md.
# 1. Guard the tags, or any worker can tag itself and so choose its own labels. Create a policy
#    from `kubectl node-labeler iam-policy --guard --values values.yaml`, and list it under
#    spec.nodes.extraPolicyAttachments in your clusterawsadm configuration. If several clusters
#    share that role, attach a guard for each.
# 2. Render the chart with `helm template --no-hooks --kube-version VERSION --values values.yaml`.
# 3. Put the result into the ConfigMap cloud-controller-manager-addon, in place of the stock
#    manifest. The ClusterResourceSet crs-ccm installs it in new clusters.
# 4. That set is applied only once, so apply the same output to existing clusters yourself.
# Change each value that is marked REPLACE.
mode: in-process
image:
  repository: registry.example.com/aws-node-labeler   # REPLACE with REGISTRY/aws-node-labeler
# The CNI may not start until this pod has initialized the Nodes.
hostNetworking: true
# These are the arguments of the manifest in the provider's templates.
args:
- --v=2
- --cloud-provider=aws
- --use-service-account-credentials=true
- --configure-cloud-routes=false
nodeLabeler:
  clusterID: prod   # REPLACE with the ID in the instances' tag kubernetes.io/cluster/ID
