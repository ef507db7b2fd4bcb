apiVersion: tags.ec2.aws.amazon.com/v1alpha1
kind: NodeLabelerConfiguration
rules:
- name: local-disks
  match:
    instance-store-gb: {min: 50}
  labels:
    example.com/local-disks: "true"
  taints:
  - {key: example.com/local-disks, value: "true", effect: NoSchedule}
