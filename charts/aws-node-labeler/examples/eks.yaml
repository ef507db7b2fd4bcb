# EKS. The labeler runs beside the managed controller manager. See docs/eks.md.
# Change each value that is marked REPLACE.
mode: standalone
image:
  repository: registry.example.com/aws-node-labeler   # REPLACE with REGISTRY/aws-node-labeler
nodeLabeler:
  clusterID: prod   # REPLACE with the EKS cluster's name
  policy:
    # These rules fill the ROLES column of kubectl get nodes. Replace them with your own.
    rules:
    - name: nodegroup-role
      labels:
        node-role.kubernetes.io/${tag:eks:nodegroup-name|sanitize}: ""
    - name: nodepool-role
      labels:
        node-role.kubernetes.io/${tag:karpenter.sh/nodepool}: ""
    - name: other-role
      match:
        tag:eks:nodegroup-name: {exists: false}
        tag:karpenter.sh/nodepool: {exists: false}
      labels:
        node-role.kubernetes.io/worker: ""
standalone:
  region: us-east-1   # REPLACE
serviceAccount:
  annotations:
    # For IRSA, which in a private VPC needs an endpoint for STS.
    # With Pod Identity, delete serviceAccount and create an association.
    eks.amazonaws.com/role-arn: arn:aws:iam::111122223333:role/aws-node-labeler   # REPLACE
