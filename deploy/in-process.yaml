# Generated from the chart by `make generate`. Set the image before you apply it.
---
# Source: aws-node-labeler/templates/serviceaccount.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: cloud-controller-manager
  namespace: kube-system
  labels:
    k8s-app: aws-cloud-controller-manager
    app.kubernetes.io/name: aws-node-labeler
    helm.sh/chart: aws-node-labeler-0.3.0

---
# Source: aws-node-labeler/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: aws-cloud-controller-manager:nodes
  labels:
    k8s-app: aws-cloud-controller-manager
    app.kubernetes.io/name: aws-node-labeler
    helm.sh/chart: aws-node-labeler-0.3.0
rules:
- apiGroups: [""]
  resources: [nodes]
  verbs: [list, watch, patch]
- apiGroups: [""]
  resources: [events]
  verbs: [create, patch]
# To tell whether a NoExecute taint would evict a pod from a held Node, and where else its own pod could run.
- apiGroups: [""]
  resources: [pods]
  verbs: [list]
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
    helm.sh/chart: aws-node-labeler-0.3.0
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
    helm.sh/chart: aws-node-labeler-0.3.0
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
    helm.sh/chart: aws-node-labeler-0.3.0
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
    helm.sh/chart: aws-node-labeler-0.3.0
rules:
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [cloud-controller-manager]
  verbs: [get, update]
# The status. It is created by an apply, which RBAC can limit to one name.
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [cloud-controller-manager-status]
  verbs: [get, create, patch]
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
    helm.sh/chart: aws-node-labeler-0.3.0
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
    helm.sh/chart: aws-node-labeler-0.3.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: extension-apiserver-authentication-reader
subjects:
- kind: ServiceAccount
  name: cloud-controller-manager
  namespace: kube-system
---
# Source: aws-node-labeler/templates/daemonset.yaml
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: aws-cloud-controller-manager
  namespace: kube-system
  labels:
    k8s-app: aws-cloud-controller-manager
    app.kubernetes.io/name: aws-node-labeler
    helm.sh/chart: aws-node-labeler-0.3.0
spec:
  selector:
    matchLabels:
      k8s-app: aws-cloud-controller-manager
  updateStrategy:
    type: RollingUpdate
  template:
    metadata:
      labels:
        app.kubernetes.io/name: aws-node-labeler
        helm.sh/chart: aws-node-labeler-0.3.0
        k8s-app: aws-cloud-controller-manager
      annotations:
        checksum/policy: e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855
    spec:
      serviceAccountName: cloud-controller-manager
      priorityClassName: system-node-critical
      dnsPolicy: Default
      nodeSelector:
        node-role.kubernetes.io/control-plane: ""
      securityContext:
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      tolerations:
      # This pod is what opens Nodes, so it must start where all are still held.
      - {key: node.cloudprovider.kubernetes.io/uninitialized, operator: Exists}
      - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoSchedule}
      - {key: "readiness.k8s.io/aws-node-labeler", operator: Exists}
      - {key: "startup-taint.cluster-autoscaler.kubernetes.io/node-labeler", operator: Exists}
      - {key: "tags.ec2.aws.amazon.com/pending", operator: Exists}
      - effect: NoSchedule
        key: node-role.kubernetes.io/master
      - effect: NoSchedule
        key: node-role.kubernetes.io/control-plane
      containers:
      - name: aws-cloud-controller-manager
        image: "localhost/aws-node-labeler:v0.3.0"
        env:
        - name: POD_NAME
          valueFrom:
            fieldRef:
              fieldPath: metadata.name
        - name: NODE_NAME
          valueFrom:
            fieldRef:
              fieldPath: spec.nodeName
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
        resources:
          requests:
            cpu: 200m
        args:
        - --kube-api-qps=500
        - --kube-api-burst=1000
        - --concurrent-node-syncs=100
        - --configure-cloud-routes=false
        - --node-labeler-resync-period=1m
        - --node-labeler-startup-timeout=0s
        - --node-labeler-verify-node-name=true
        - --v=2
        - --cloud-provider=aws
        - --controllers=*,node-labeler
        - --feature-gates=NodeLabeler=true
        # On the host network, these keep two replicas off one Node.
        ports:
        - {name: metrics, containerPort: 10258}
        startupProbe:
          httpGet: {"path":"/healthz","port":10258,"scheme":"HTTPS"}
          periodSeconds: 2
          failureThreshold: 90
        livenessProbe:
          httpGet: {"path":"/healthz","port":10258,"scheme":"HTTPS"}
          timeoutSeconds: 10
          failureThreshold: 6
        readinessProbe:
          httpGet: {"path":"/healthz","port":10258,"scheme":"HTTPS"}
          timeoutSeconds: 10

---
# Source: aws-node-labeler/templates/admissionpolicy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: aws-cloud-controller-manager
  labels:
    k8s-app: aws-cloud-controller-manager
    app.kubernetes.io/name: aws-node-labeler
    helm.sh/chart: aws-node-labeler-0.3.0
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    # Not CREATE: what the webhook adds is part of the kubelet's own request.
    # A status update can change labels and annotations too.
    - apiGroups: [""]
      apiVersions: [v1]
      operations: [UPDATE]
      resources: [nodes, nodes/status]
      scope: Cluster
  matchConditions:
  - name: kubelet
    expression: '"system:nodes" in request.userInfo.groups'
  validations:
  - message: a kubelet may not change tags.ec2.aws.amazon.com/ labels; change the instance's tags instead
    reason: Forbidden
    expression: >-
      [object, oldObject].all(node, !has(node.metadata.labels) || node.metadata.labels.all(key,
        !key.startsWith("tags.ec2.aws.amazon.com/") ||
        has(object.metadata.labels) && key in object.metadata.labels &&
        has(oldObject.metadata.labels) && key in oldObject.metadata.labels &&
        object.metadata.labels[key] == oldObject.metadata.labels[key]))
  - message: a kubelet may not change tags.ec2.aws.amazon.com/ annotations; change the instance's tags instead
    reason: Forbidden
    expression: >-
      [object, oldObject].all(node, !has(node.metadata.annotations) || node.metadata.annotations.all(key,
        !key.startsWith("tags.ec2.aws.amazon.com/") ||
        has(object.metadata.annotations) && key in object.metadata.annotations &&
        has(oldObject.metadata.annotations) && key in oldObject.metadata.annotations &&
        object.metadata.annotations[key] == oldObject.metadata.annotations[key]))
---
# Source: aws-node-labeler/templates/admissionpolicy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: aws-cloud-controller-manager
  labels:
    k8s-app: aws-cloud-controller-manager
    app.kubernetes.io/name: aws-node-labeler
    helm.sh/chart: aws-node-labeler-0.3.0
spec:
  policyName: aws-cloud-controller-manager
  validationActions: [Deny]
