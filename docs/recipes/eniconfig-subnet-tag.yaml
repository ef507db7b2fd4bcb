# Tag each subnet with the name of its ENIConfig. A Node in a subnet without the tag gets no
# label, because one fixed ENIConfig would name a subnet of the wrong zone. Like eniconfig.yaml,
# this needs webhook.enabled and the host network.
apiVersion: tags.ec2.aws.amazon.com/v1alpha1
kind: NodeLabelerConfiguration
rules:
- name: eni-config
  labels:
    k8s.amazonaws.com/eniConfig: ${subnet-tag:eniConfig}
