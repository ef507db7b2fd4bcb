data "aws_partition" "current" {}
data "aws_region" "current" {}

# The values may be unknown until the apply. So no name and no count here may come from them, or
# Terraform would plan to replace the release.
locals {
  # The provider's versions 5 and 6 have no attribute for the region's name in common.
  region = split(".", data.aws_region.current.endpoint)[1]

  # IAM's names are shared by all regions, and have at most 64 characters.
  full_name = "${var.cluster_name}-${local.region}-node-labeler"
  role_name = length(local.full_name) <= 64 ? local.full_name : "${substr(local.full_name, 0, 55)}-${substr(sha256(local.full_name), 0, 8)}"

  # The length of this list is known even while the text in it is not, unlike whether that is null.
  repositories = flatten([var.chart_repository])

  issuer = var.irsa == null ? "" : split(":oidc-provider/", var.irsa.provider_arn)[1]

  trust = var.irsa == null ? jsonencode({
    Effect    = "Allow"
    Principal = { Service = "pods.eks.amazonaws.com" }
    Action    = ["sts:AssumeRole", "sts:TagSession"]
    }) : jsonencode({
    Effect    = "Allow"
    Principal = { Federated = var.irsa.provider_arn }
    Action    = ["sts:AssumeRoleWithWebIdentity"]
    Condition = { StringEquals = {
      "${local.issuer}:aud" = "sts.amazonaws.com"
      "${local.issuer}:sub" = "system:serviceaccount:${var.namespace}:${var.service_account}"
    } }
  })
}

resource "aws_iam_role" "labeler" {
  name                 = coalesce(var.role_name, local.role_name)
  permissions_boundary = var.permissions_boundary
  assume_role_policy   = jsonencode({ Version = "2012-10-17", Statement = [jsondecode(local.trust)] })

  lifecycle {
    # A role that exists keeps its name, since running pods would lose their rights with it.
    ignore_changes = [name]

    postcondition {
      condition     = self.name == coalesce(var.role_name, self.name)
      error_message = "The role exists under another name than role_name. To rename it, apply with -replace for this resource, and then restart the pods."
    }
    precondition {
      condition     = coalesce(try(local.values.namespace, null), var.namespace) == var.namespace
      error_message = "The values name another namespace than this module's input namespace. Set that input too."
    }
    precondition {
      condition     = coalesce(try(local.values.serviceAccount.name, null), try(local.values.standalone.name, null), var.service_account) == var.service_account
      error_message = "The values name another ServiceAccount than this module's input service_account. Set that input too."
    }
    precondition {
      condition     = coalesce(try(local.labeler.clusterID, null), var.cluster_name) == var.cluster_name
      error_message = "nodeLabeler.clusterID in the values names another cluster than cluster_name."
    }
    precondition {
      condition     = length(local.nested_values) == 0
      error_message = "The values are under a key, as for an umbrella chart. Move them to the top level."
    }
  }
}

resource "aws_iam_role_policy" "labeler" {
  name   = "node-labeler"
  role   = aws_iam_role.labeler.name
  policy = local.least_policy
}

resource "aws_eks_pod_identity_association" "labeler" {
  count           = var.irsa == null ? 1 : 0
  cluster_name    = var.cluster_name
  namespace       = var.namespace
  service_account = var.service_account
  role_arn        = aws_iam_role.labeler.arn
}

# An association takes some seconds to work, and a pod that starts sooner never gets credentials.
resource "time_sleep" "association" {
  count           = length(aws_eks_pod_identity_association.labeler)
  create_duration = "30s"
  triggers        = { association = aws_eks_pod_identity_association.labeler[0].association_id }
}

resource "aws_iam_policy" "guard" {
  count  = var.guard == null ? 0 : 1
  name   = "${aws_iam_role.labeler.name}-guard"
  policy = local.guard_policy
}

resource "aws_iam_role_policy_attachment" "guard" {
  count      = var.guard == null ? 0 : length(var.guard.roles)
  role       = var.guard.roles[count.index]
  policy_arn = aws_iam_policy.guard[0].arn
}

resource "helm_release" "labeler" {
  count      = length(local.repositories)
  name       = "aws-node-labeler"
  namespace  = var.namespace
  repository = local.repositories[0]
  chart      = "aws-node-labeler"
  version    = var.chart_version

  values = [var.values, yamlencode({
    mode        = "standalone"
    namespace   = var.namespace
    nodeLabeler = { clusterID = var.cluster_name }
    serviceAccount = {
      name        = var.service_account
      annotations = var.irsa == null ? {} : { "eks.amazonaws.com/role-arn" = aws_iam_role.labeler.arn }
    }
  })]

  # The pods are ready once they have read AWS and armed the hold, so the apply fails if they cannot.
  # The time allows for the chart's preflight check too.
  wait    = true
  timeout = 600

  # A pod gets its credentials only as it is created.
  depends_on = [aws_iam_role_policy.labeler, time_sleep.association]
}
