# kOps. It cannot pass feature gates to its controller manager, so the labeler runs beside that
# one. See docs/other-clusters.md.
# 1. Add the Statement list from `kubectl node-labeler iam-policy --values values.yaml` to the
#    control plane's entry in spec.additionalPolicies, and run `kops update cluster --yes`.
# 2. Install the chart with these values.
# New workers are then held until they are labelled. The control plane is never held.
# kops-controller copies every node-template/label/ tag of an instance onto its Node. So on kOps
# those tags grant any label, with or without the labeler.
# Change each value that is marked REPLACE.
mode: standalone
image:
  repository: registry.example.com/aws-node-labeler   # REPLACE with REGISTRY/aws-node-labeler
# The pod runs on the control plane and uses the role of its instance. Only a pod on the
# host network can reach those credentials.
hostNetworking: true
args:
- --v=2
# The controller manager of kOps has the usual port on these machines.
- --secure-port=10268
webhook:
  # The load balancer controller, which kOps can run on these machines too, has the usual one.
  port: 10269
standalone:
  region: us-east-1   # REPLACE
  # Each replica needs a control-plane machine of its own.
  replicas: 1
  nodeSelector:
    node-role.kubernetes.io/control-plane: ""
  tolerations:
  - {key: node-role.kubernetes.io/control-plane, operator: Exists}
nodeLabeler:
  clusterID: prod   # REPLACE with the cluster's name, such as prod.example.com
