apiVersion: tags.ec2.aws.amazon.com/v1alpha1
kind: NodeLabelerConfiguration
rules:
- name: efa
  match:
    efa: true
    placement-group: {exists: true}
  labels:
    example.com/efa: "true"
    example.com/placement-group: ${placement-group|sanitize}
