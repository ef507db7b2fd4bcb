apiVersion: tags.ec2.aws.amazon.com/v1alpha1
kind: NodeLabelerConfiguration
rules:
- name: keep-stateful-nodes
  match:
    group-tag:Workload: [stateful]
  annotations:
    cluster-autoscaler.kubernetes.io/scale-down-disabled: "true"
