# The policy for everyone else. A test keeps it equal to that of kubectl node-labeler iam-policy --guard.

locals {
  reads_nodegroups = contains(local.kinds, "nodegroup-tag")

  # An entry with a dot and no slash is a whole domain, and so is one that ends in a slash.
  allowed_patterns = [for entry in local.lists.allowed : can(regex("^[^/]*\\.[^/]*$", entry)) ? "${entry}/*" : endswith(entry, "/") ? "${entry}*" : entry]
  trusted_keys = concat(
    [for entry in local.lists.imports : trimspace(replace(entry, "/=[^=]*$/", ""))],
    [for fact in local.facts : fact[1] if fact[1] != "" && !contains(local.tables.nodeFacts, fact[0])],
    local.reads_nodegroups ? ["eks:nodegroup-name"] : [],
    ["kubernetes.io/cluster/${var.cluster_name}", "kops.k8s.io/detached-from-asg"],
    local.tables.clusterNameTags[*].key,
  )
  any_trusted = { "ForAnyValue:StringLike" = { "aws:TagKeys" = distinct(concat(
    ["tags.ec2.aws.amazon.com/*"],
    local.on.clusterAutoscalerTags ? ["k8s.io/cluster-autoscaler/node-template/*"] : [],
    local.allowed_patterns,
    [for key in local.trusted_keys : replace(key, "/[*?]/", "$$${$0}") if !startswith(key, "aws:")],
  )) } }

  guarded = concat(["arn:*:ec2:*:*:instance/*"], contains(local.kinds, "subnet-tag") ? ["arn:*:ec2:*:*:subnet/*"] : [])
  denials = [
    { sid = "GuardEC2Tags", resources = local.guarded, condition = local.any_trusted, actions = ["ec2:CreateTags", "ec2:DeleteTags"] },
    { sid = "GuardAgainstDeletingAllTags", resources = local.guarded, condition = { Null = { "aws:TagKeys" = ["true"] } }, actions = ["ec2:DeleteTags"] },
    {
      sid     = "GuardGroupTags", resources = ["*"], condition = local.any_trusted
      actions = ["autoscaling:CreateAutoScalingGroup", "autoscaling:CreateOrUpdateTags", "autoscaling:DeleteTags"]
    },
    {
      sid     = "GuardNodegroupTags", resources = local.reads_nodegroups ? ["arn:*:eks:*:*:nodegroup/*"] : [], condition = local.any_trusted
      actions = ["eks:TagResource", "eks:UntagResource"]
    },
    {
      sid     = "GuardClusterTags", resources = contains(local.kinds, "cluster-tag") ? ["arn:*:eks:*:*:cluster/*"] : [], condition = local.any_trusted
      actions = ["eks:TagResource", "eks:UntagResource"]
    },
  ]
  spared = var.guard == null ? [] : var.guard.except

  guard_policy = jsonencode({ Version = "2012-10-17", Statement = [for denial in local.denials : {
    Sid       = denial.sid
    Effect    = "Deny"
    Action    = denial.actions
    Resource  = denial.resources
    Condition = merge(denial.condition, length(local.spared) > 0 ? { ArnNotLike = { "aws:PrincipalArn" = local.spared } } : {})
  } if length(denial.resources) > 0] })
}
