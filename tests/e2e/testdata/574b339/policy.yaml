apiVersion: tags.ec2.aws.amazon.com/v1alpha1
kind: NodeLabelerConfiguration
allowedPrefixes: [node-role.kubernetes.io/, node-restriction.kubernetes.io/]
importTags: [Team]
clusterAutoscalerTags: true
sanitizeValues: true
rules:
- labels:
    k8s.amazonaws.com/eniConfig: eni-config-${zone}
  match:
    lifecycle: spot
  taints:
  - {key: example.com/spot, value: "true", effect: PreferNoSchedule}
  - {key: example.com/cache-not-ready, effect: NoSchedule}
instanceTags:
  OS: ${label:os}
