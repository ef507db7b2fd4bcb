apiVersion: tags.ec2.aws.amazon.com/v1alpha1
kind: NodeLabelerConfiguration
allowedPrefixes: [node-restriction.kubernetes.io/]
deniedPrefixes: [example.com/secret-*]
importTags: [Team=team]
clusterAutoscalerTags: true
autoscalingGroupTags: true
sanitizeValues: true
rules:
- labels:
    k8s.amazonaws.com/eniConfig: eni-config-${zone}
    node-role.kubernetes.io/${tag:eks:nodegroup-name}: ""
- match:
    lifecycle: spot
    tag:Environment: [prod, staging]
    arch: [x86_64]
  taints:
  - {key: example.com/spot, value: "true", effect: PreferNoSchedule}
instanceTags:
  Owner: team ${annotation:example.com/owner}
  Architecture: ${label:kubernetes.io/arch}
