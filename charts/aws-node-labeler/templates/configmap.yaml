{{- include "labeler.checkValues" . -}}
{{- if .Values.nodeLabeler.policy -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "labeler.name" . }}-policy
  namespace: {{ .Values.namespace }}
  labels:
    {{- include "labeler.labels" . | nindent 4 }}
data:
  {{- dict "policy.yaml" (include "labeler.policy" .) | toYaml | nindent 2 }}
{{- end }}
