# Source: aws-node-labeler/templates/serviceaccount.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: aws-node-labeler
  namespace: kube-system
  labels:
    k8s-app: aws-node-labeler
    app.kubernetes.io/name: aws-node-labeler
    helm.sh/chart: aws-node-labeler-0.1.0

---
# Source: aws-node-labeler/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: aws-node-labeler:nodes
  labels:
    k8s-app: aws-node-labeler
    app.kubernetes.io/name: aws-node-labeler
    helm.sh/chart: aws-node-labeler-0.1.0
rules:
- apiGroups: [""]
  resources: [nodes]
  verbs: [list, watch, patch]
- apiGroups: [""]
  resources: [events]
  verbs: [create, patch]
# To check who asks for /metrics.
- apiGroups: [authentication.k8s.io]
  resources: [tokenreviews]
  verbs: [create]
- apiGroups: [authorization.k8s.io]
  resources: [subjectaccessreviews]
  verbs: [create]
---
# Source: aws-node-labeler/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: aws-node-labeler:nodes
  labels:
    k8s-app: aws-node-labeler
    app.kubernetes.io/name: aws-node-labeler
    helm.sh/chart: aws-node-labeler-0.1.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: aws-node-labeler:nodes
subjects:
- kind: ServiceAccount
  name: aws-node-labeler
  namespace: kube-system
---
# Source: aws-node-labeler/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: aws-node-labeler:lease
  namespace: kube-system
  labels:
    k8s-app: aws-node-labeler
    app.kubernetes.io/name: aws-node-labeler
    helm.sh/chart: aws-node-labeler-0.1.0
rules:
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [aws-node-labeler]
  verbs: [get, update]
---
# Source: aws-node-labeler/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: aws-node-labeler:lease
  namespace: kube-system
  labels:
    k8s-app: aws-node-labeler
    app.kubernetes.io/name: aws-node-labeler
    helm.sh/chart: aws-node-labeler-0.1.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: aws-node-labeler:lease
subjects:
- kind: ServiceAccount
  name: aws-node-labeler
  namespace: kube-system
---
# Source: aws-node-labeler/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: aws-node-labeler:apiserver-authentication-reader
  namespace: kube-system
  labels:
    k8s-app: aws-node-labeler
    app.kubernetes.io/name: aws-node-labeler
    helm.sh/chart: aws-node-labeler-0.1.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: extension-apiserver-authentication-reader
subjects:
- kind: ServiceAccount
  name: aws-node-labeler
  namespace: kube-system
