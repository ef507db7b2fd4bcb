# You must choose one of these:
# standalone: run beside another cloud controller manager, such as that of EKS.
# in-process: replace the stock AWS cloud controller manager.
mode: ""

image:
  # `make publish` pushes an image, and sets this in the chart that it pushes.
  # With any other copy of the chart, name your image in your values file.
  repository: localhost/aws-node-labeler
  # By default the chart takes its appVersion, in the build for the cluster's
  # Kubernetes version, and a published chart pins that by digest.
  tag: ""
  # Such as sha256:…. It beats the tag.
  digest: ""
  pullPolicy: ""

# Each key is the --node-labeler-* flag of that name. See docs/flags.md.
nodeLabeler:
  enabled: true
  allowedPrefixes: []
  deniedPrefixes: []
  importTags: []
  clusterAutoscalerTags: false
  autoscalingGroupTags: false
  nodegroupTags: false
  sanitizeValues: false
  resyncPeriod: 1m
  # The key of the taint that holds a new Node. If it is empty, each Node gets a key that
  # its autoscaler takes for temporary. See docs/hold.md.
  startupTaint: ""
  startupTimeout: 0s
  verifyNodeName: true
  # The EKS cluster's name, or the ID in the instances' tag kubernetes.io/cluster/ID.
  # Standalone mode needs it. In-process, it defaults to the ID that the stock program finds.
  clusterID: ""
  dryRun: false
  # How many running Nodes may be disrupted in 10 minutes before the labeler pauses, such as
  # 10% or 5. If this is empty, the limit is the last one that was set, or else 10%.
  maxDisruption: ""
  # The same for each Auto Scaling group or Karpenter NodePool by itself. Its default is 50%.
  maxPoolDisruption: ""
  # Changes that do not count against the limits, such as ["example.com/team-", "spot:NoSchedule"].
  # kubectl node-labeler plan prints the entries for a change.
  approvedChanges: []
  # Keys to take over from whoever set them, so that they go with their tags. Written like allowedPrefixes.
  adopt: []
  # The policy file: its fields (apiVersion and kind are added), or its whole
  # text, as from --set-file nodeLabeler.policy=policy.yaml. A change rolls the pods.
  # Among the fields, quote values such as "1.10", "010" and "no", or Helm changes them.
  policy:

instanceTagger:
  enabled: false
  # LABEL or LABEL=TAGKEY.
  labels: []
  # Keys of the tags to copy from the Auto Scaling group or the node group, such as
  # [Team, "billing:*"].
  inheritTags: []
  # Any of instance, volume and network-interface.
  resources: [instance]

# In standalone mode, gives each new EC2 Node a taint that keeps pods off it until it is
# labelled. The chart uses a MutatingAdmissionPolicy where the cluster has those, and
# otherwise a webhook.
hold:
  enabled: true

# A Job that checks the configuration with the new image. It runs before each upgrade and, in
# standalone mode, before the first install. Argo CD runs it before every sync.
# Give helm template --no-hooks if you apply its output yourself.
preflight:
  enabled: true
  # The Job fails after this long, such as when its pod cannot be scheduled.
  activeDeadlineSeconds: 240

podLabels: {}
# Defaults to system-node-critical in-process, and system-cluster-critical standalone.
priorityClassName: ""

# What makes a burst of Nodes fast. The same flags in args beat these.
performance:
  kubeAPIQPS: 500
  kubeAPIBurst: 1000
  # In-process only.
  concurrentNodeSyncs: 100

# Standalone mode takes its names and placement from here, not from the stock
# keys below, which belong to the cluster's own controller manager.
standalone:
  # The Deployment, its ServiceAccount and its roles.
  name: aws-node-labeler
  replicas: 2
  # Sets AWS_REGION. Needed unless IRSA, Pod Identity or env provides it.
  region: ""
  nodeSelector:
    kubernetes.io/os: linux
  # Added to those for a Node that is still held.
  tolerations:
  - key: CriticalAddonsOnly
    operator: Exists
  affinity: {}

webhook:
  # Also gives a Node its ordinary labels as it is created. Whoever reaches the port can then
  # learn an instance's labels. The hold does not need this.
  enabled: false
  # With the hold on, the pods answer their readiness probe on this port too.
  port: 9443
  certManager:
    # If false, Helm generates a certificate for ten years and keeps it on upgrades.
    # Under Argo CD, keep it as deploy/gitops/argocd.yaml does.
    enabled: false
    # Defaults to a self-signed Issuer.
    issuerRef: {}

# Stops kubelets from changing tags.ec2.aws.amazon.com/ labels and the records.
# It is left out on Kubernetes 1.29, which has no ValidatingAdmissionPolicy.
admissionPolicy:
  enabled: true

metrics:
  # This and the alerts need the Prometheus Operator.
  serviceMonitor:
    enabled: false
    interval: 30s
    labels: {}
  alerts:
    enabled: false
    labels: {}
    # Raise this with nodeLabeler.resyncPeriod.
    resyncAgeSeconds: 900
  # A ConfigMap for Grafana's sidecar, which finds it by these labels.
  dashboard:
    enabled: false
    labels:
      grafana_dashboard: "1"

# The keys below are those of the stock chart, aws-cloud-controller-manager, and
# mean the same. Nothing that this chart needs is kept in them, so you can
# replace any of them whole.

# Both modes.
namespace: kube-system
args:
- --v=2
- --cloud-provider=aws
env: []
extraVolumes: []
extraVolumeMounts: []
imagePullSecrets: []
resources:
  requests:
    cpu: 200m
podAnnotations: {}
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile:
    type: RuntimeDefault
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
# Default uses the Node's resolver: cluster DNS cannot run while every Node is held.
dnsPolicy: Default
# On the host network, each standalone replica needs a Node of its own. If this is empty, it
# is true only with the hold on a cluster that has Cilium, whose operator waits for the labeler.
hostNetworking: ""
serviceAccount:
  # To use one that exists, set create to false and name it.
  create: true
  name: ""
  # A change rolls the pods, since IRSA gives credentials only to new ones.
  annotations: {}

# In-process only.
nameOverride: aws-cloud-controller-manager
serviceAccountName: cloud-controller-manager
nodeSelector:
  node-role.kubernetes.io/control-plane: ""
# Those for a Node that is still held are always added.
tolerations:
- key: node-role.kubernetes.io/master
  effect: NoSchedule
- key: node-role.kubernetes.io/control-plane
  effect: NoSchedule
clusterRoleName: system:cloud-controller-manager
roleBindingName: cloud-controller-manager:apiserver-authentication-reader
roleName: extension-apiserver-authentication-reader
# What the stock controllers need beyond the chart's own roles.
clusterRoleRules:
- apiGroups: [""]
  resources: [nodes]
  verbs: [get, update, delete]
- apiGroups: [""]
  resources: [nodes/status, services/status]
  verbs: [patch]
- apiGroups: [""]
  resources: [services]
  verbs: [list, watch]
