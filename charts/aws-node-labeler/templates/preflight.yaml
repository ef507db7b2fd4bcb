{{- include "labeler.prepare" . -}}
{{- /* A first install has no pod to protect, and its cluster may not be able to run one yet. */ -}}
{{- if and .Values.preflight.enabled .Release.IsUpgrade -}}
{{- $name := printf "%s-preflight" (include "labeler.name" .) -}}
{{- $volumes := include "labeler.volumes" (dict "root" . "policy" $name "tls" "") | fromYaml -}}
{{- if .Values.nodeLabeler.policy }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  namespace: {{ .Values.namespace }}
  annotations:
    helm.sh/hook: pre-upgrade
    helm.sh/hook-weight: "-1"
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
data:
  {{- dict "policy.yaml" (include "labeler.policy" .) | toYaml | nindent 2 }}
---
{{- end }}
apiVersion: v1
kind: Pod
metadata:
  name: {{ $name }}
  namespace: {{ .Values.namespace }}
  # It lacks the selector's label, or the DaemonSet would adopt it.
  labels:
    app.kubernetes.io/name: {{ .Chart.Name }}-preflight
  annotations:
    helm.sh/hook: pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-output-log-policy: hook-failed
spec:
  restartPolicy: Never
  automountServiceAccountToken: false
  {{- include "labeler.podBasics" . | nindent 2 }}
  tolerations:
  - operator: Exists
  containers:
  - name: check
    {{- include "labeler.containerBasics" . | nindent 4 }}
    args:
    - --node-labeler-check-config
      {{- include "labeler.args" . | nindent 4 }}
    terminationMessagePolicy: FallbackToLogsOnError
    {{- with $volumes.mounts }}
    volumeMounts:
      {{- toYaml . | nindent 4 }}
    {{- end }}
  {{- with $volumes.volumes }}
  volumes:
    {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end }}
