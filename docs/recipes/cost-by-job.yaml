apiVersion: tags.ec2.aws.amazon.com/v1alpha1
kind: NodeLabelerConfiguration
instanceTags:
  BatchJob: ${pod-label:batch.kubernetes.io/job-name}
