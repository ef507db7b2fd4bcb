# The labeler on EKS, under Flux. See docs/eks.md.
# Change each value that is marked REPLACE.
apiVersion: source.toolkit.fluxcd.io/v1
kind: OCIRepository
metadata:
  name: aws-node-labeler
  namespace: kube-system
spec:
  interval: 1h
  url: oci://registry.example.com/platform/charts/aws-node-labeler   # REPLACE with oci://REGISTRY/charts/aws-node-labeler
  ref:
    tag: 0.3.0   # The version that you published, without its v.
  layerSelector:
    mediaType: application/vnd.cncf.helm.chart.content.v1.tar+gzip
    operation: copy
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  name: aws-node-labeler
  namespace: kube-system
  annotations:
    # Flux would otherwise replace each fact in the rules with a variable of its own. If you need
    # its substitution here, take this out, and write each fact with two dollar signs.
    kustomize.toolkit.fluxcd.io/substitute: disabled
spec:
  interval: 10m
  chartRef:
    kind: OCIRepository
    name: aws-node-labeler
  values:
    mode: standalone
    nodeLabeler:
      clusterID: prod   # REPLACE with the EKS cluster's name
      approvedChanges: []
      policy:
        rules:
        - labels:
            example.com/lifecycle: ${lifecycle}
