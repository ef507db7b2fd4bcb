variable "cluster_name" {
  description = "The EKS cluster's name. It is also the labeler's cluster ID."
  type        = string
}

variable "values" {
  description = <<-EOT
    The text of the chart's values file. The IAM policy follows from its nodeLabeler and
    instanceTagger. Flags under args are not looked at.
  EOT
  type        = string
  default     = "{}"

  validation {
    condition     = can(keys(yamldecode(var.values)))
    error_message = "The values must be one YAML mapping. Give the file's text, as from file(\"values.yaml\")."
  }
}

variable "chart_repository" {
  description = "Where make publish pushed the chart, such as oci://REGISTRY/charts. Without it, only the IAM part is made, and your values must set mode, clusterID and, for IRSA, the annotation with the output role_arn."
  # It is a string. The empty list stands for none, so that a plan need not know the string.
  type     = any
  default  = []
  nullable = false
}

variable "namespace" {
  description = "The namespace of the release and of its pods."
  type        = string
  default     = "kube-system"
  nullable    = false
}

variable "service_account" {
  description = "The name of the pods' ServiceAccount."
  type        = string
  default     = "aws-node-labeler"
  nullable    = false
}

variable "chart_version" {
  description = "The chart's version. The default is the newest."
  type        = string
  default     = null
}

variable "irsa" {
  description = "The cluster's IAM OIDC provider, to use IRSA. The default is Pod Identity."
  type        = object({ provider_arn = string })
  default     = null
}

variable "role_name" {
  description = "The name of the IAM role. The default is CLUSTER-REGION-node-labeler. A role that exists keeps its name."
  type        = string
  default     = null
}

variable "permissions_boundary" {
  description = "The ARN of the role's permissions boundary, if your account requires one."
  type        = string
  default     = null
}

variable "attached_without_cluster_tag" {
  description = "Let the tagger write to volumes and interfaces that lack the cluster's tag."
  type        = bool
  default     = false
}

variable "guard" {
  description = <<-EOT
    Makes the policy that denies changes to the tags that the labeler trusts. It is attached to
    the roles with these names, such as the Nodes' role. except has the ARNs that it spares.
  EOT
  type        = object({ roles = optional(list(string), []), except = optional(list(string), []) })
  default     = null
}
