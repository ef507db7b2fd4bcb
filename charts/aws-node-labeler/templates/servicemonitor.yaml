{{- include "labeler.checkValues" . -}}
{{- if .Values.metrics.serviceMonitor.enabled -}}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "labeler.name" . }}-metrics
  namespace: {{ .Values.namespace }}
  labels:
    {{- include "labeler.labels" . | nindent 4 }}
spec:
  clusterIP: None
  selector:
    {{- include "labeler.selector" . | nindent 4 }}
  ports:
  - name: metrics
    port: {{ include "labeler.securePort" . }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "labeler.name" . }}
  namespace: {{ .Values.namespace }}
  labels:
    {{- merge (deepCopy .Values.metrics.serviceMonitor.labels) (include "labeler.labels" . | fromYaml) | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "labeler.selector" . | nindent 6 }}
  endpoints:
  - port: metrics
    interval: {{ .Values.metrics.serviceMonitor.interval }}
    scheme: https
    bearerTokenFile: /var/run/secrets/kubernetes.io/serviceaccount/token
    # The stock endpoint makes its own certificate when it starts.
    tlsConfig:
      insecureSkipVerify: true
{{- end }}
