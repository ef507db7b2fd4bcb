# Source: aws-node-labeler/templates/serviceaccount.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: cloud-controller-manager
  namespace: kube-system
  labels:
    k8s-app: aws-cloud-controller-manager
    app.kubernetes.io/name: aws-node-labeler
    helm.sh/chart: aws-node-labeler-0.1.0

---
# Source: aws-node-labeler/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: aws-cloud-controller-manager:nodes
  labels:
    k8s-app: aws-cloud-controller-manager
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
kind: ClusterRole
metadata:
  name: system:cloud-controller-manager
  labels:
    k8s-app: aws-cloud-controller-manager
    app.kubernetes.io/name: aws-node-labeler
    helm.sh/chart: aws-node-labeler-0.1.0
rules:
- apiGroups:
  - ""
  resources:
  - nodes
  verbs:
  - get
  - update
  - delete
- apiGroups:
  - ""
  resources:
  - nodes/status
  - services/status
  verbs:
  - patch
- apiGroups:
  - ""
  resources:
  - services
  verbs:
  - list
  - watch
---
# Source: aws-node-labeler/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: aws-cloud-controller-manager:nodes
  labels:
    k8s-app: aws-cloud-controller-manager
    app.kubernetes.io/name: aws-node-labeler
    helm.sh/chart: aws-node-labeler-0.1.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: aws-cloud-controller-manager:nodes
subjects:
- kind: ServiceAccount
  name: cloud-controller-manager
  namespace: kube-system
---
# Source: aws-node-labeler/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: system:cloud-controller-manager
  labels:
    k8s-app: aws-cloud-controller-manager
    app.kubernetes.io/name: aws-node-labeler
    helm.sh/chart: aws-node-labeler-0.1.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: system:cloud-controller-manager
subjects:
- kind: ServiceAccount
  name: cloud-controller-manager
  namespace: kube-system

---
# Source: aws-node-labeler/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: aws-cloud-controller-manager:lease
  namespace: kube-system
  labels:
    k8s-app: aws-cloud-controller-manager
    app.kubernetes.io/name: aws-node-labeler
    helm.sh/chart: aws-node-labeler-0.1.0
rules:
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [cloud-controller-manager]
  verbs: [get, update]
---
# Source: aws-node-labeler/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: aws-cloud-controller-manager:lease
  namespace: kube-system
  labels:
    k8s-app: aws-cloud-controller-manager
    app.kubernetes.io/name: aws-node-labeler
    helm.sh/chart: aws-node-labeler-0.1.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: aws-cloud-controller-manager:lease
subjects:
- kind: ServiceAccount
  name: cloud-controller-manager
  namespace: kube-system
---
# Source: aws-node-labeler/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: cloud-controller-manager:apiserver-authentication-reader
  namespace: kube-system
  labels:
    k8s-app: aws-cloud-controller-manager
    app.kubernetes.io/name: aws-node-labeler
    helm.sh/chart: aws-node-labeler-0.1.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: extension-apiserver-authentication-reader
subjects:
- kind: ServiceAccount
  name: cloud-controller-manager
  namespace: kube-system
