# An optional addition to reader.yaml. See docs/eks.md.
# It shows every pod, with any secret in its environment, so give it only to people who may see those.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: aws-node-labeler-workload-reader
rules:
# For plan and status, to find the workloads that a change hurts. The pods also tell plan and explain whether
# a held Node is new, and which tags a pod label gives.
- apiGroups: [""]
  resources: [pods, persistentvolumes]
  verbs: [list]
- apiGroups: [apps]
  resources: [daemonsets]
  verbs: [list]
# For kubectl describe node, which shows a Node's Events.
- apiGroups: [""]
  resources: [events]
  verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: aws-node-labeler-workload-reader
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: aws-node-labeler-workload-reader}
subjects:
- {apiGroup: rbac.authorization.k8s.io, kind: Group, name: node-labeler-workload-readers}   # REPLACE
