apiVersion: tags.ec2.aws.amazon.com/v1alpha1
kind: NodeLabelerConfiguration
clusterAutoscalerTags: true
# Only needed if the tags name roles.
allowedPrefixes: [node-role.kubernetes.io/]
