{{- include "labeler.checkValues" . -}}
{{- if include "labeler.standalone" . -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "labeler.name" . }}
  namespace: {{ .Values.namespace }}
  labels:
    {{- include "labeler.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.standalone.replicas }}
  {{- if include "labeler.hostNetwork" . }}
  # An old pod holds the ports of its Node, so it has to go before its successor starts.
  strategy:
    {{- /*
    Helm 3 waits for replicas minus maxUnavailable pods, so with one replica it would wait for none.
    But an apply cannot go straight from the API server's default strategy to Recreate.
    */}}
    {{- $live := lookup "apps/v1" "Deployment" .Values.namespace (include "labeler.name" .) }}
    {{- if and (eq (int .Values.standalone.replicas) 1) (or (not $live) $live.spec.template.spec.hostNetwork) }}
    type: Recreate
    {{- else }}
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
    {{- end }}
  {{- end }}
  selector:
    matchLabels:
      {{- include "labeler.selector" . | nindent 6 }}
  template:
    {{- include "labeler.pod" . | nindent 4 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "labeler.name" . }}
  namespace: {{ .Values.namespace }}
  labels:
    {{- include "labeler.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "labeler.selector" . | nindent 6 }}
{{- end }}
