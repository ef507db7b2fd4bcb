data "aws_partition" "current" {}

locals {
  role_name       = coalesce(var.role_name, "${substr(var.cluster_name, 0, 51)}-node-labeler")
  namespace       = coalesce(try(local.values.namespace, null), "kube-system")
  service_account = coalesce(try(local.values.serviceAccount.name, null), try(local.values.standalone.name, null), "aws-node-labeler")
  issuer          = var.irsa == null ? "" : split(":oidc-provider/", var.irsa.provider_arn)[1]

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
      "${local.issuer}:sub" = "system:serviceaccount:${local.namespace}:${local.service_account}"
    } }
  })
}

resource "aws_iam_role" "labeler" {
  name               = local.role_name
  assume_role_policy = jsonencode({ Version = "2012-10-17", Statement = [jsondecode(local.trust)] })

  lifecycle {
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
  namespace       = local.namespace
  service_account = local.service_account
  role_arn        = aws_iam_role.labeler.arn
}

resource "aws_iam_policy" "guard" {
  count  = var.guard == null ? 0 : 1
  name   = "${local.role_name}-guard"
  policy = local.guard_policy
}

resource "aws_iam_role_policy_attachment" "guard" {
  count      = length(try(var.guard.roles, []))
  role       = var.guard.roles[count.index]
  policy_arn = aws_iam_policy.guard[0].arn
}

resource "helm_release" "labeler" {
  count      = var.chart_repository == null ? 0 : 1
  name       = "aws-node-labeler"
  namespace  = local.namespace
  repository = var.chart_repository
  chart      = "aws-node-labeler"
  version    = var.chart_version

  values = [var.values, yamlencode({
    mode           = "standalone"
    nodeLabeler    = { clusterID = var.cluster_name }
    serviceAccount = { annotations = var.irsa == null ? {} : { "eks.amazonaws.com/role-arn" = aws_iam_role.labeler.arn } }
  })]

  # The pods are ready once they have read AWS and armed the hold, so the apply fails if they cannot.
  # The time allows for the chart's preflight check too.
  wait    = true
  timeout = 600

  # A pod gets its credentials only as it is created.
  depends_on = [aws_iam_role_policy.labeler, aws_eks_pod_identity_association.labeler]
}
