apiVersion: tags.ec2.aws.amazon.com/v1alpha1
kind: NodeLabelerConfiguration
clusterAutoscalerTags: true
allowedPrefixes: [node-restriction.kubernetes.io/pci, rack]
rules:
- annotations:
    example.com/group: ${autoscaling-group}
- match:
    health: impaired
  taints:
  - {key: example.com/impaired, effect: NoSchedule}
