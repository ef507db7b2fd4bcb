terraform {
  required_version = ">= 1.6"
  required_providers {
    aws  = { source = "hashicorp/aws", version = ">= 5.40" }
    helm = { source = "hashicorp/helm", version = ">= 3.0" }
    time = { source = "hashicorp/time", version = ">= 0.9" }
  }
}
