# EKS with the custom networking of the VPC CNI. See docs/eks.md.
# Keep no ENIConfig named default unless you mean it. If the label comes late, aws-node puts the
# Node's interfaces into that one's subnet, and never moves them.
# If no pod can get an address, give one Node its ENIConfig label by hand.
# Change each value that is marked REPLACE.
mode: standalone
# No pod gets an address until its Node has the eniConfig label, and this pod sets that label.
hostNetworking: true
nodeLabeler:
  clusterID: prod   # REPLACE with the EKS cluster's name
  policy:
    rules:
    - name: eni-config
      labels:
        k8s.amazonaws.com/eniConfig: eni-config-${zone}   # REPLACE with the names of your ENIConfigs
# The CNI tolerates the hold, so the label has to be there as the Node is created.
# Let only the control plane reach port 9443, since the webhook tells any caller an instance's labels.
webhook:
  enabled: true
