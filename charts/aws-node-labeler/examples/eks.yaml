# EKS. The labeler runs beside the managed controller manager. See docs/eks.md.
mode: standalone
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
