# The labeler on EKS, under Argo CD. See docs/eks.md.
# The preflight check runs before every sync. If no pod can start until the labeler runs, set
# preflight.enabled: false for the first one.
# Change each value that is marked REPLACE.
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: aws-node-labeler
  namespace: argocd
spec:
  project: default
  destination:
    server: https://kubernetes.default.svc
    namespace: kube-system
  source:
    repoURL: registry.example.com/platform/charts   # REPLACE with REGISTRY/charts, without oci://
    chart: aws-node-labeler
    targetRevision: 0.3.0   # The version that you published, without its v.
    helm:
      valuesObject:
        mode: standalone
        nodeLabeler:
          clusterID: prod   # REPLACE with the EKS cluster's name
          approvedChanges: []
          policy:
            rules:
            - labels:
                example.com/lifecycle: ${lifecycle}
  # Where the hold needs the webhook, the chart makes a new certificate each time that Argo CD
  # renders it. These entries and the sync option keep the first one.
  ignoreDifferences:
  - kind: Secret
    name: aws-node-labeler-webhook
    jsonPointers: [/data]
  - group: admissionregistration.k8s.io
    kind: MutatingWebhookConfiguration
    name: aws-node-labeler-webhook
    jsonPointers: [/webhooks/0/clientConfig/caBundle]
  syncPolicy:
    automated:
      prune: true
    syncOptions: [RespectIgnoreDifferences=true]
