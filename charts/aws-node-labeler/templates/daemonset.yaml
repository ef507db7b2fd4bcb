{{- include "labeler.checkValues" . -}}
{{- if not (include "labeler.standalone" .) -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ include "labeler.name" . }}
  namespace: {{ .Values.namespace }}
  labels:
    {{- include "labeler.labels" . | nindent 4 }}
  {{- /* Argo CD and Flux show no notes. */}}
  {{- with include "labeler.imageWarning" . }}
  annotations:
    tags.ec2.aws.amazon.com/image-warning: {{ quote . }}
  {{- end }}
spec:
  selector:
    matchLabels:
      {{- include "labeler.selector" . | nindent 6 }}
  updateStrategy:
    type: RollingUpdate
  template:
    {{- include "labeler.pod" . | nindent 4 }}
{{- end }}
