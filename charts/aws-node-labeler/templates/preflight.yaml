{{- include "labeler.checkValues" . -}}
{{- /*
Helm runs this before an upgrade, and Argo CD before every sync. Only in standalone mode does Helm
run it before a first install too, since in-process no pod can start until the Nodes are initialized.

Do not add helm.sh/hook-output-log-policy. It crashes Flux's helm-controller when the hook fails.
*/ -}}
{{- if .Values.preflight.enabled -}}
{{- /* The name does not depend on the values, so that each check replaces a failed one. */ -}}
{{- $name := printf "%s-preflight" .Release.Name -}}
{{- $hook := ternary "pre-install,pre-upgrade" "pre-upgrade" (eq .Values.mode "standalone") -}}
{{- $volumes := include "labeler.volumes" (dict "root" . "policy" $name "tls" "") | fromYaml -}}
{{- /* It lacks the selector's label, or the DaemonSet would adopt its pod. */ -}}
{{- $labels := set (omit (.Values.podLabels | default dict) "k8s-app") "app.kubernetes.io/name" (printf "%s-preflight" .Chart.Name) -}}
{{- if .Values.nodeLabeler.policy }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  namespace: {{ .Values.namespace }}
  annotations:
    helm.sh/hook: {{ $hook }}
    helm.sh/hook-weight: "-1"
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
data:
  {{- dict "policy.yaml" (include "labeler.policy" .) | toYaml | nindent 2 }}
---
{{- end }}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}
  namespace: {{ .Values.namespace }}
  labels:
    {{- toYaml $labels | nindent 4 }}
  annotations:
    tags.ec2.aws.amazon.com/if-failed: >-
      kubectl logs --namespace {{ .Values.namespace }} job/{{ $name }} says what is wrong with the values.
      If the deadline has passed instead, the pod could not start where the labeler's pods
      would run in {{ .Values.mode }} mode, and its Events say why.
    helm.sh/hook: {{ $hook }}
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  # Unlike a pod's deadline, a Job's also runs while the pod is pending. Argo CD would wait for ever.
  activeDeadlineSeconds: {{ .Values.preflight.activeDeadlineSeconds | default 240 | int }}
  backoffLimit: 0
  # A Job that has failed stays a day for its log. Helm would leave it even after an uninstall.
  ttlSecondsAfterFinished: 86400
  template:
    metadata:
      labels:
        {{- toYaml $labels | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      {{- include "labeler.podBasics" . | nindent 6 }}
      # A failed pod stays for its log. With a system priority, it would fail kops validate cluster.
      {{- if and .Values.priorityClassName (not (hasPrefix "system-" .Values.priorityClassName)) }}
      priorityClassName: {{ .Values.priorityClassName }}
      {{- end }}
      {{- /* The running replicas would keep it off their Nodes if it had their anti-affinity too. */}}
      {{- with and (include "labeler.standalone" .) (pick (.Values.standalone.affinity | default dict) "nodeAffinity") }}
      affinity:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- include "labeler.tolerations" . | nindent 6 }}
      # The revert of a mistake that has tainted every Node must still be checked.
      - {operator: Exists, effect: NoSchedule}
      # No taint has this value. Without these entries, Kubernetes would add its default
      # tolerations, and the pod could land on a dead Node.
      - {key: node.kubernetes.io/unreachable, value: never, effect: NoExecute}
      {{- if not (include "labeler.hostNetwork" .) }}
      - {key: node.kubernetes.io/not-ready, value: never, effect: NoExecute}
      {{- end }}
      containers:
      - name: check
        {{- include "labeler.containerBasics" . | nindent 8 }}
        args:
        - --node-labeler-check-config
          {{- include "labeler.args" . | nindent 8 }}
        terminationMessagePolicy: FallbackToLogsOnError
        {{- with $volumes.mounts }}
        volumeMounts:
          {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- with $volumes.volumes }}
      volumes:
        {{- toYaml . | nindent 6 }}
      {{- end }}
{{- end }}
