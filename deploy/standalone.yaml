# Generated from the chart by `make generate`. Set the image before you apply it.
# Also give --node-labeler-cluster-id a value, and set AWS_REGION unless the pods get it from EKS.
# This needs Kubernetes 1.36 or later, because it holds new Nodes with a MutatingAdmissionPolicy.
# On an older cluster, install the chart, which makes a certificate for a webhook.
# With Cilium, let its operator tolerate the hold, or the cluster cannot come back from zero Nodes. See docs/hold.md.
---
# Source: aws-node-labeler/templates/deployment.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: aws-node-labeler
  namespace: kube-system
  labels:
    k8s-app: aws-node-labeler
    app.kubernetes.io/name: aws-node-labeler
    helm.sh/chart: aws-node-labeler-0.3.0
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      k8s-app: aws-node-labeler

---
# Source: aws-node-labeler/templates/hold.yaml
# No pod uses this account. The labeler arms the hold by annotating it, once it has read AWS.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: aws-node-labeler-hold
  namespace: kube-system
  labels:
    k8s-app: aws-node-labeler
    app.kubernetes.io/name: aws-node-labeler
    helm.sh/chart: aws-node-labeler-0.3.0
  annotations:
    tags.ec2.aws.amazon.com/hold-by-policy: "true"
automountServiceAccountToken: false
---
# Source: aws-node-labeler/templates/serviceaccount.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: aws-node-labeler
  namespace: kube-system
  labels:
    k8s-app: aws-node-labeler
    app.kubernetes.io/name: aws-node-labeler
    helm.sh/chart: aws-node-labeler-0.3.0

---
# Source: aws-node-labeler/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: aws-node-labeler:nodes
  labels:
    k8s-app: aws-node-labeler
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
# To check that the hold's policy is in force.
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingadmissionpolicybindings]
  resourceNames: [aws-node-labeler-hold]
  verbs: [get]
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
    helm.sh/chart: aws-node-labeler-0.3.0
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
    helm.sh/chart: aws-node-labeler-0.3.0
rules:
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [aws-node-labeler]
  verbs: [get, update]
# The status. It is created by an apply, which RBAC can limit to one name.
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [aws-node-labeler-status]
  verbs: [get, create, patch]
# To arm the hold.
- apiGroups: [""]
  resources: [serviceaccounts]
  resourceNames: [aws-node-labeler-hold]
  verbs: [get, patch]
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
    helm.sh/chart: aws-node-labeler-0.3.0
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
    helm.sh/chart: aws-node-labeler-0.3.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: extension-apiserver-authentication-reader
subjects:
- kind: ServiceAccount
  name: aws-node-labeler
  namespace: kube-system

---
# Source: aws-node-labeler/templates/deployment.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: aws-node-labeler
  namespace: kube-system
  labels:
    k8s-app: aws-node-labeler
    app.kubernetes.io/name: aws-node-labeler
    helm.sh/chart: aws-node-labeler-0.3.0
spec:
  replicas: 2
  selector:
    matchLabels:
      k8s-app: aws-node-labeler
  template:
    metadata:
      labels:
        app.kubernetes.io/name: aws-node-labeler
        helm.sh/chart: aws-node-labeler-0.3.0
        k8s-app: aws-node-labeler
      annotations:
        checksum/policy: e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855
    spec:
      serviceAccountName: aws-node-labeler
      priorityClassName: system-cluster-critical
      dnsPolicy: Default
      nodeSelector:
        kubernetes.io/os: linux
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
      - key: CriticalAddonsOnly
        operator: Exists
      topologySpreadConstraints:
      - topologyKey: kubernetes.io/hostname
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels:
            k8s-app: aws-node-labeler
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
        - --leader-elect-resource-namespace=kube-system
        - --node-labeler-cluster-id=
        - --node-labeler-hold=policy
        - --node-labeler-resync-period=1m
        - --node-labeler-startup-timeout=0s
        - --node-labeler-verify-node-name=true
        - --webhook-secure-port=9443
        - --v=2
        - --cloud-provider=aws
        - --controllers=node-labeler
        - --feature-gates=NodeLabeler=true
        # On the host network, these keep two replicas off one Node.
        ports:
        - {name: metrics, containerPort: 10258}
        - {name: webhook, containerPort: 9443}
        startupProbe:
          httpGet: {"path":"/healthz","port":10258,"scheme":"HTTPS"}
          periodSeconds: 2
          failureThreshold: 90
        livenessProbe:
          httpGet: {"path":"/healthz","port":10258,"scheme":"HTTPS"}
          timeoutSeconds: 10
          failureThreshold: 6
        # The pod is ready once the hold is armed.
        readinessProbe:
          httpGet: {"path":"/readyz","port":9443,"scheme":"HTTPS"}
          timeoutSeconds: 10
---
# Source: aws-node-labeler/templates/hold.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata:
  name: aws-node-labeler-hold
  labels:
    k8s-app: aws-node-labeler
    app.kubernetes.io/name: aws-node-labeler
    helm.sh/chart: aws-node-labeler-0.3.0
spec:
  # No fault in this policy may keep a Node from registering.
  failurePolicy: Ignore
  reinvocationPolicy: Never
  paramKind: {apiVersion: v1, kind: ServiceAccount}
  matchConstraints:
    resourceRules:
    - apiGroups: [""]
      apiVersions: [v1]
      operations: [CREATE]
      resources: [nodes]
      scope: Cluster
  # These are no matchConditions, because the API server converts the whole Node for those once more.
  variables:
  - name: taints
    expression: object.?spec.?taints.orValue([])
  - name: switchedOn
    expression: >-
      params.metadata.?annotations[?"tags.ec2.aws.amazon.com/hold-by-policy"].orValue("") == "true"
  - name: armed
    expression: >-
      params.metadata.?annotations[?"tags.ec2.aws.amazon.com/armed"].orValue("") == "true"
  # A Node without a providerID may get one from the cloud controller manager that it waits for.
  - name: isInstance
    expression: >-
      object.?spec.?providerID.orValue("") == ""
      ? variables.taints.exists(taint, taint.key == "node.cloudprovider.kubernetes.io/uninitialized")
      : object.spec.providerID.matches("^(?:aws://[^/]*/(?:[^/]*/)?)?(i-[0-9a-f]{8,32})$")
  - name: isControlPlane
    expression: >-
      variables.taints.exists(taint, taint.effect != "PreferNoSchedule" && taint.key in ["node-role.kubernetes.io/control-plane","node-role.kubernetes.io/controlplane","node-role.kubernetes.io/master","node-role.kubernetes.io/etcd","node-role.kubernetes.io/api-server","node-role.kubernetes.io/scheduler","node-role.kubernetes.io/kube-controller-manager"])
  - name: isHeld
    expression: >-
      variables.taints.exists(taint, taint.effect != "PreferNoSchedule" && taint.key in ["readiness.k8s.io/aws-node-labeler","startup-taint.cluster-autoscaler.kubernetes.io/node-labeler","tags.ec2.aws.amazon.com/pending"])
  - name: needsHold
    expression: variables.switchedOn && variables.armed && variables.isInstance && !variables.isControlPlane && !variables.isHeld
  - name: key
    expression: >-
      object.metadata.?labels[?"karpenter.sh/nodepool"].hasValue() ? "readiness.k8s.io/aws-node-labeler" : "startup-taint.cluster-autoscaler.kubernetes.io/node-labeler"
  mutations:
  # Taints are an atomic list, which an apply configuration may not change.
  - patchType: JSONPatch
    jsonPatch:
      expression: >-
        !variables.needsHold ? []
        : has(object.spec.taints)
        ? [JSONPatch{op: "add", path: "/spec/taints/-", value: {"key": string(variables.key), "effect": "NoSchedule"}}]
        : [JSONPatch{op: "add", path: "/spec/taints", value: [{"key": string(variables.key), "effect": "NoSchedule"}]}]
---
# Source: aws-node-labeler/templates/hold.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: aws-node-labeler-hold
  labels:
    k8s-app: aws-node-labeler
    app.kubernetes.io/name: aws-node-labeler
    helm.sh/chart: aws-node-labeler-0.3.0
spec:
  policyName: aws-node-labeler-hold
  paramRef:
    name: aws-node-labeler-hold
    namespace: kube-system
    parameterNotFoundAction: Allow

---
# Source: aws-node-labeler/templates/admissionpolicy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: aws-node-labeler
  labels:
    k8s-app: aws-node-labeler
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
  name: aws-node-labeler
  labels:
    k8s-app: aws-node-labeler
    app.kubernetes.io/name: aws-node-labeler
    helm.sh/chart: aws-node-labeler-0.3.0
spec:
  policyName: aws-node-labeler
  validationActions: [Deny]
