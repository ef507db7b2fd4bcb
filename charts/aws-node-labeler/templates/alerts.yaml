{{- include "labeler.checkValues" . -}}
{{- if .Values.metrics.alerts.enabled -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "labeler.name" . }}
  namespace: {{ .Values.namespace }}
  labels:
    {{- merge (deepCopy .Values.metrics.alerts.labels) (include "labeler.labels" . | fromYaml) | toYaml | nindent 4 }}
spec:
  groups:
  - name: aws-node-labeler
    rules:
    - alert: NodeLabelerDown
      # One Prometheus may scrape many clusters. So the first part is for each cluster that it has
      # scraped within a day, and the second is for having scraped none.
      expr: >-
        max by (cluster) (max_over_time(node_labeler_held_nodes[1d])) unless max by (cluster) (node_labeler_held_nodes) or
        absent_over_time(node_labeler_held_nodes[1d])
      for: 5m
      labels: {severity: critical}
      annotations:
        summary: No replica of aws-node-labeler is being scraped. New Nodes may stay held. Check the pods.
    - alert: NodeLabelerNodesHeld
      expr: max by (cluster) (node_labeler_held_nodes) > 0
      for: 10m
      labels: {severity: critical}
      annotations:
        summary: Nodes have been held for ten minutes. See their LabelsPending Events.
    - alert: NodeLabelerResyncStale
      expr: max by (cluster) (node_labeler_resync_age_seconds) > {{ int .Values.metrics.alerts.resyncAgeSeconds }}
      for: 1m
      labels: {severity: warning}
      annotations:
        summary: Tags cannot be read from AWS, so labels no longer follow them. kubectl node-labeler status names the failing call.
    - alert: NodeLabelerAWSDenied
      # The second part is for a first denial, which starts its series and so is no increase.
      expr: >-
        sum by (cluster, action) (increase(node_labeler_aws_calls_total{result="denied"}[15m])) > 0 or
        sum by (cluster, action) (node_labeler_aws_calls_total{result="denied"} unless node_labeler_aws_calls_total{result="denied"} offset 15m) > 0
      labels: {severity: warning}
      annotations:
        summary: IAM denies a call. kubectl node-labeler iam-policy prints the rights that are needed.
    - alert: NodeLabelerPaused
      expr: max by (cluster) (node_labeler_nodes{state="paused"}) > 0
      labels: {severity: warning}
      annotations:
        summary: The disruption limit holds changes back. Undo their cause, or run kubectl node-labeler approve.
    - alert: NodeLabelerIdentityMismatch
      expr: max by (cluster) (node_labeler_nodes{state="identity-mismatch"}) > 0
      for: 5m
      labels: {severity: warning}
      annotations:
        summary: Nodes fail the identity check, so they get no new labels and new ones stay held. Check the cluster ID, and their NodeIdentityMismatch Events.
    - alert: NodeLabelerInstancesUnknown
      expr: max by (cluster) (node_labeler_nodes{state="unknown"}) > 0
      for: 10m
      labels: {severity: warning}
      annotations:
        summary: The instances of some Nodes cannot be read. See their LabelsPending Events.
    - alert: NodeLabelerTaggingFailed
      expr: sum by (cluster) (increase(node_labeler_warnings_total{reason="TaggingFailed"}[1h])) > 0
      labels: {severity: warning}
      annotations:
        summary: Tags could not be written in the last hour. See the TaggingFailed Events.
    - alert: NodeLabelerManyRemovals
      expr: sum by (cluster) (increase(node_labeler_changes_total{action="remove"}[10m])) > clamp_min(sum by (cluster) (node_labeler_nodes) / 4, 5)
      labels: {severity: warning}
      annotations:
        summary: Many labels or taints were removed from running Nodes. If that was not meant, roll back. See the NodeChanged Events.
    - alert: NodeLabelerTagsSkipped
      expr: sum by (cluster, reason) (node_labeler_skipped_tags) > 0
      for: 30m
      labels: {severity: info}
      annotations:
        summary: Some tags do not reach their Nodes. See the TagSkipped and TagBlocked Events.
{{- end }}
