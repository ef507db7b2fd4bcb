apiVersion: v2
name: aws-node-labeler
description: Labels and taints Nodes from their AWS tags before they become schedulable
type: application
version: 0.3.0
appVersion: v0.3.0
kubeVersion: ">=1.29.0-0"
