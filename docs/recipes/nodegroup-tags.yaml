apiVersion: tags.ec2.aws.amazon.com/v1alpha1
kind: NodeLabelerConfiguration
nodegroupTags: true
importTags: [Environment]
rules:
- name: team
  labels:
    example.com/team: ${nodegroup-tag:Team|sanitize|lower}
