apiVersion: tags.ec2.aws.amazon.com/v1alpha1
kind: NodeLabelerConfiguration
rules:
- name: nodepool-role
  labels:
    node-role.kubernetes.io/${tag:karpenter.sh/nodepool}: ""
