{{- include "labeler.checkValues" . -}}
{{- if (.Values.metrics.dashboard).enabled -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "labeler.name" . }}-dashboard
  namespace: {{ .Values.namespace }}
  labels:
    {{- merge (deepCopy (.Values.metrics.dashboard.labels | default (dict "grafana_dashboard" "1"))) (include "labeler.labels" . | fromYaml) | toYaml | nindent 4 }}
data:
  aws-node-labeler.json: |
    {{- .Files.Get "files/dashboard.json" | trim | nindent 4 }}
{{- end }}
