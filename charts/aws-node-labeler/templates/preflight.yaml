{{- include "labeler.prepare" . -}}
{{- /*
Helm runs this before an upgrade, and Argo CD before every sync. A first install under Helm has
no pod to protect, and its cluster may not be able to run one yet.
*/ -}}
{{- if .Values.preflight.enabled -}}
{{- include "labeler.requireControlPlane" . -}}
{{- /* The name does not depend on the values, so that each check replaces a failed one. */ -}}
{{- $name := printf "%s-preflight" .Release.Name -}}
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
    {{- $labels := omit (.Values.podLabels | default dict) "k8s-app" }}
    {{- set $labels "app.kubernetes.io/name" (printf "%s-preflight" .Chart.Name) | toYaml | nindent 4 }}
  annotations:
    {{- with .Values.podAnnotations }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
    tags.ec2.aws.amazon.com/if-pending: >-
      This pod goes where the labeler's pods would in {{ .Values.mode }} mode, and its Events say why it cannot.
      {{- if not (include "labeler.standalone" .) }} Were the values left out? EKS needs mode: standalone.{{ end }}
    helm.sh/hook: pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  restartPolicy: Never
  automountServiceAccountToken: false
  {{- include "labeler.podBasics" . | nindent 2 }}
  # A failed pod stays for its log. With a system priority, it would fail kops validate cluster.
  {{- if and .Values.priorityClassName (not (hasPrefix "system-" .Values.priorityClassName)) }}
  priorityClassName: {{ .Values.priorityClassName }}
  {{- end }}
  {{- /* The running replicas would keep it off their Nodes if it had their anti-affinity too. */}}
  {{- with and (include "labeler.standalone" .) (pick (.Values.standalone.affinity | default dict) "nodeAffinity") }}
  affinity:
    {{- toYaml . | nindent 4 }}
  {{- end }}
  {{- include "labeler.tolerations" . | nindent 2 }}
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

{{/*
Fails an in-process upgrade that has no Node to run on, which would only time out. Where the
cluster cannot be asked, as under Argo CD, the pod's annotation gives the same hint.
*/}}
{{- define "labeler.requireControlPlane" -}}
{{- if and .Release.IsUpgrade (not (include "labeler.standalone" .)) -}}
  {{- $selector := (include "labeler.podBasics" . | fromYaml).nodeSelector | default dict -}}
  {{- $nodes := (lookup "v1" "Node" "" "").items -}}
  {{- $fits := not $nodes -}}
  {{- range $nodes -}}
    {{- $labels := .metadata.labels | default dict -}}
    {{- $all := true -}}
    {{- range $key, $value := $selector }}{{ $all = and $all (hasKey $labels $key) (eq (get $labels $key) $value) }}{{ end -}}
    {{- $fits = or $fits $all -}}
  {{- end -}}
  {{- if not $fits -}}
    {{- fail (printf "mode is in-process, but no Node matches nodeSelector %s; were the values left out? EKS needs mode: standalone. To go ahead anyway, set preflight.enabled=false" (toJson $selector)) -}}
  {{- end -}}
{{- end -}}
{{- end }}
