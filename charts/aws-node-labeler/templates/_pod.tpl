{{/* The pod template of both modes. */}}
{{- define "labeler.pod" -}}
{{- $standalone := include "labeler.standalone" . -}}
{{- $policy := include "labeler.policy" . -}}
{{- $port := include "labeler.securePort" . | int -}}
{{- $placement := ternary .Values.standalone .Values (not (empty $standalone)) -}}
{{- $startupTaint := include "labeler.arg" (list . "node-labeler-startup-taint") | default .Values.nodeLabeler.startupTaint -}}
{{- $env := .Values.env | default list -}}
{{- if and $standalone .Values.standalone.region -}}
  {{- $env = prepend $env (dict "name" "AWS_REGION" "value" .Values.standalone.region) -}}
{{- end -}}
{{- $volumes := .Values.extraVolumes | default list -}}
{{- $mounts := .Values.extraVolumeMounts | default list -}}
{{- if $policy -}}
  {{- $volumes = append $volumes (dict "name" "node-labeler-policy" "configMap" (dict "name" (printf "%s-policy" (include "labeler.name" .)))) -}}
  {{- $mounts = append $mounts (dict "name" "node-labeler-policy" "mountPath" "/etc/aws-node-labeler/policy" "readOnly" true) -}}
{{- end -}}
{{- if .Values.webhook.enabled -}}
  {{- $volumes = append $volumes (dict "name" "node-labeler-tls" "secret" (dict "secretName" (printf "%s-webhook" (include "labeler.name" .)))) -}}
  {{- $mounts = append $mounts (dict "name" "node-labeler-tls" "mountPath" "/etc/aws-node-labeler/tls" "readOnly" true) -}}
{{- end -}}
metadata:
  labels:
    {{- include "labeler.labels" . | nindent 4 }}
  annotations:
    checksum/policy: {{ sha256sum $policy }}
    {{- with .Values.podAnnotations }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  serviceAccountName: {{ include "labeler.serviceAccount" . }}
  priorityClassName: {{ if $standalone }}system-cluster-critical{{ else }}system-node-critical{{ end }}
  dnsPolicy: {{ .Values.dnsPolicy }}
  {{- if .Values.hostNetworking }}
  hostNetwork: true
  {{- end }}
  {{- with $placement.nodeSelector }}
  nodeSelector:
    {{- toYaml . | nindent 4 }}
  {{- end }}
  tolerations:
  # This pod is what opens Nodes, so it must start where all are still held.
  - {key: node.cloudprovider.kubernetes.io/uninitialized, operator: Exists}
  - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoSchedule}
  - {key: {{ quote $startupTaint }}, operator: Exists}
  {{- with $placement.tolerations }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
  {{- if $standalone }}
  {{- with .Values.standalone.affinity }}
  affinity:
    {{- toYaml . | nindent 4 }}
  {{- end }}
  topologySpreadConstraints:
  - topologyKey: kubernetes.io/hostname
    maxSkew: 1
    whenUnsatisfiable: ScheduleAnyway
    labelSelector:
      matchLabels:
        {{- include "labeler.selector" . | nindent 8 }}
  {{- end }}
  {{- with .Values.imagePullSecrets }}
  imagePullSecrets:
    {{- toYaml . | nindent 2 }}
  {{- end }}
  securityContext:
    {{- toYaml .Values.podSecurityContext | nindent 4 }}
  containers:
  - name: aws-cloud-controller-manager
    image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
    args:
      {{- include "labeler.args" . | nindent 4 }}
    {{- with $env }}
    env:
      {{- toYaml . | nindent 4 }}
    {{- end }}
    {{- if $port }}
    {{- $address := include "labeler.arg" (list . "bind-address") }}
    {{- $get := dict "scheme" "HTTPS" "port" $port "path" "/healthz" }}
    {{- $loopback := has $address (list "127.0.0.1" "::1") }}
    {{- if $loopback }}{{ $_ := set $get "host" $address }}{{ end }}
    {{- /* The kubelet cannot reach the loopback address of a pod's own network. */}}
    {{- if or .Values.hostNetworking (not $loopback) }}
    startupProbe:
      httpGet: {{ toJson $get }}
      periodSeconds: 2
      failureThreshold: 90
    livenessProbe:
      httpGet: {{ toJson $get }}
      timeoutSeconds: 10
      failureThreshold: 6
    readinessProbe:
      httpGet: {{ toJson $get }}
      timeoutSeconds: 10
    {{- end }}
    {{- end }}
    resources:
      {{- toYaml .Values.resources | nindent 6 }}
    securityContext:
      {{- toYaml .Values.securityContext | nindent 6 }}
    {{- with $mounts }}
    volumeMounts:
      {{- toYaml . | nindent 4 }}
    {{- end }}
  {{- with $volumes }}
  volumes:
    {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end }}
