apiVersion: tags.ec2.aws.amazon.com/v1alpha1
kind: NodeLabelerConfiguration
rules:
- labels:
    node-role.kubernetes.io/${tag:eks:nodegroup-name}: ""
