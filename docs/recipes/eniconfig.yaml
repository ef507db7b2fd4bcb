# An ENIConfig for each zone or subnet, for the VPC CNI's custom networking. aws-node tolerates
# every taint, so set webhook.enabled, which adds the label as the Node is created. Also run the
# labeler on the host network, as eks-custom-networking.yaml does.
apiVersion: tags.ec2.aws.amazon.com/v1alpha1
kind: NodeLabelerConfiguration
rules:
# One ENIConfig for each zone.
- labels:
    k8s.amazonaws.com/eniConfig: eni-config-${zone}
# A later rule wins: these subnets each have an ENIConfig of their own.
- match:
    subnet-id: [subnet-0bbbbbbbbbbbbbbbb]
  labels:
    k8s.amazonaws.com/eniConfig: eni-config-${subnet-id}
