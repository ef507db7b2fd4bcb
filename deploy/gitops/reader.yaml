# Lets a group run status, plan and explain, but not approve. It shows the Nodes and the labeler's
# status, and nothing else. reader-workloads.yaml adds the pods. See docs/eks.md.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: aws-node-labeler-reader
rules:
- apiGroups: [""]
  resources: [nodes]
  verbs: [get, list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: aws-node-labeler-reader
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: aws-node-labeler-reader}
subjects:
- {apiGroup: rbac.authorization.k8s.io, kind: Group, name: node-labeler-readers}   # REPLACE
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: aws-node-labeler-reader
  namespace: kube-system
rules:
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [aws-node-labeler-status, cloud-controller-manager-status]
  verbs: [get]
# To tell whether the leader is alive.
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [aws-node-labeler, cloud-controller-manager]
  verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: aws-node-labeler-reader
  namespace: kube-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: aws-node-labeler-reader}
subjects:
- {apiGroup: rbac.authorization.k8s.io, kind: Group, name: node-labeler-readers}   # REPLACE
