apiVersion: tags.ec2.aws.amazon.com/v1alpha1
kind: NodeLabelerConfiguration
rules:
- name: gpu
  match:
    gpu-count: {min: 1}
  labels:
    node-role.kubernetes.io/gpu: ""
    example.com/gpu: ${gpu-name}
  taints:
  - key: example.com/gpu
    value: ${gpu-manufacturer}
    effect: NoSchedule
