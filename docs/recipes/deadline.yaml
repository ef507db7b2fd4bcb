# The label is the Unix time of the next scheduled event, or 60 minutes before the end of the
# Capacity Block. That is when UltraServers go, and EKS and Karpenter drain 20 minutes later.
# A Node without the label does not match Gt. So tag an empty group with a value for
# cluster-autoscaler.
apiVersion: tags.ec2.aws.amazon.com/v1alpha1
kind: NodeLabelerConfiguration
rules:
- name: deadline
  labels:
    example.com/deadline: ${deadline|default:9999999999}
