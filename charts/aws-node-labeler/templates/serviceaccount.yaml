{{- include "labeler.checkValues" . -}}
{{- if ne (toString (.Values.serviceAccount).create) "false" -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "labeler.serviceAccount" . }}
  namespace: {{ .Values.namespace }}
  labels:
    {{- include "labeler.labels" . | nindent 4 }}
  {{- with (.Values.serviceAccount).annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
