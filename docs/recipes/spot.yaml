apiVersion: tags.ec2.aws.amazon.com/v1alpha1
kind: NodeLabelerConfiguration
rules:
- match:
    lifecycle: [spot]
  taints:
  - {key: example.com/spot, value: "true", effect: PreferNoSchedule}
