apiVersion: tags.ec2.aws.amazon.com/v1alpha1
kind: NodeLabelerConfiguration
instanceTags:
  BatchJob: ${label:example.com/job}
  CostCenter: batch-${annotation:example.com/cost-center}
