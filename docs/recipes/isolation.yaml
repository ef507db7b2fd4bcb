apiVersion: tags.ec2.aws.amazon.com/v1alpha1
kind: NodeLabelerConfiguration
rules:
- match:
    tag:Compliance: [pci]
  labels:
    node-restriction.kubernetes.io/pci: "true"
  taints:
  - {key: node-restriction.kubernetes.io/pci, value: "true", effect: NoSchedule}
