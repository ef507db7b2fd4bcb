{{/* The pod template of both modes. */}}
{{- define "labeler.pod" -}}
{{- $standalone := include "labeler.standalone" . -}}
{{- $port := include "labeler.securePort" . | int -}}
{{- $health := include "labeler.probe" (dict "root" . "port" $port "path" "/healthz" "addressFlag" "bind-address") -}}
{{- $tls := ternary (printf "%s-webhook" (include "labeler.name" .)) "" (not (empty (include "labeler.hasWebhook" .))) -}}
{{- $volumes := include "labeler.volumes" (dict "root" . "policy" (printf "%s-policy" (include "labeler.name" .)) "tls" $tls) | fromYaml -}}
metadata:
  labels:
    {{- merge (include "labeler.labels" . | fromYaml) (.Values.podLabels | default dict) | toYaml | nindent 4 }}
  annotations:
    checksum/policy: {{ include "labeler.policy" . | sha256sum }}
    {{- with (.Values.serviceAccount).annotations }}
    checksum/service-account: {{ toJson . | sha256sum }}
    {{- end }}
    {{- with .Values.podAnnotations }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  serviceAccountName: {{ include "labeler.serviceAccount" . }}
  priorityClassName: {{ .Values.priorityClassName | default (ternary "system-cluster-critical" "system-node-critical" (not (empty $standalone))) }}
  {{- include "labeler.podBasics" . | nindent 2 }}
  {{- include "labeler.tolerations" . | nindent 2 }}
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
  containers:
  - name: aws-cloud-controller-manager
    {{- include "labeler.containerBasics" . | nindent 4 }}
    args:
      {{- include "labeler.args" . | nindent 4 }}
    {{- if or $port (include "labeler.usesWebhookPort" .) }}
    # On the host network, these keep two replicas off one Node.
    ports:
    {{- if $port }}
    - {name: metrics, containerPort: {{ $port }}}
    {{- end }}
    {{- if include "labeler.usesWebhookPort" . }}
    - {name: webhook, containerPort: {{ include "labeler.webhookPort" . }}}
    {{- end }}
    {{- end }}
    {{- with $health }}
    startupProbe:
      httpGet: {{ . }}
      periodSeconds: 2
      failureThreshold: 90
    livenessProbe:
      httpGet: {{ . }}
      timeoutSeconds: 10
      failureThreshold: 6
    {{- end }}
    {{- $ready := $health }}
    {{- if include "labeler.holder" . }}
    {{- $ready = include "labeler.probe" (dict "root" . "port" (include "labeler.webhookPort" . | int) "path" "/readyz" "addressFlag" "webhook-bind-address") }}
    {{- if not $ready }}{{ fail "the kubelet could not ask whether the hold is armed; take --webhook-bind-address out of args, or set hostNetworking: true" }}{{ end }}
    # The pod is ready once the hold is armed.
    {{- end }}
    {{- with $ready }}
    readinessProbe:
      httpGet: {{ . }}
      timeoutSeconds: 10
    {{- end }}
    {{- if and (include "labeler.hasWebhook" .) (semverCompare ">=1.30" (include "labeler.clusterMinor" .)) }}
    # The API server goes on calling a pod for a moment after it is told to stop.
    lifecycle:
      preStop:
        sleep: {seconds: 5}
    {{- end }}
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
A probe's httpGet as JSON, or nothing if the kubelet could not reach the port. Takes a dict of
root, port, path, and addressFlag, which names the flag for the address that the port is bound to.
*/}}
{{- define "labeler.probe" -}}
{{- $address := include "labeler.arg" (list .root .addressFlag) -}}
{{- $get := dict "scheme" "HTTPS" "port" .port "path" .path -}}
{{- $loopback := has $address (list "127.0.0.1" "::1") -}}
{{- if $loopback }}{{ $_ := set $get "host" $address }}{{ end -}}
{{- /* The kubelet cannot reach the loopback address of a pod's own network. */ -}}
{{- if and .port (or (include "labeler.hostNetwork" .root) (not $loopback)) }}{{ toJson $get }}{{ end -}}
{{- end }}

{{/* What the controller's pod and the preflight check's have in common. */}}
{{- define "labeler.podBasics" -}}
{{- $standalone := not (empty (include "labeler.standalone" .)) -}}
{{- $selector := dict -}}
{{- range $key, $value := ternary .Values.standalone.nodeSelector .Values.nodeSelector $standalone -}}
  {{- if not (kindIs "invalid" $value) }}{{ $_ := set $selector $key $value }}{{ end -}}
{{- end -}}
{{- $security := deepCopy (.Values.podSecurityContext | default dict) -}}
{{- /* The kubelet would refuse to start a root container under our default. */ -}}
{{- if has "0" (list (toString $security.runAsUser) (toString (.Values.securityContext).runAsUser)) -}}
  {{- $_ := unset $security "runAsNonRoot" -}}
{{- end -}}
dnsPolicy: {{ .Values.dnsPolicy }}
{{- if include "labeler.hostNetwork" . }}
hostNetwork: true
{{- end }}
{{- with $selector }}
nodeSelector:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- with .Values.imagePullSecrets }}
imagePullSecrets:
{{ toYaml . }}
{{- end }}
securityContext:
  {{- toYaml $security | nindent 2 }}
{{- end }}

{{- define "labeler.tolerations" -}}
tolerations:
# This pod is what opens Nodes, so it must start where all are still held.
- {key: node.cloudprovider.kubernetes.io/uninitialized, operator: Exists}
- {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoSchedule}
{{- range include "labeler.holdKeys" . | fromJsonArray }}
- {key: {{ quote . }}, operator: Exists}
{{- end }}
{{- if include "labeler.hostNetwork" . }}
# On the host network, it does not have to wait for the CNI.
- {key: node.kubernetes.io/network-unavailable, operator: Exists}
- {key: node.cilium.io/agent-not-ready, operator: Exists}
{{- end }}
{{- with ternary .Values.standalone.tolerations .Values.tolerations (eq .Values.mode "standalone") }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{- define "labeler.containerBasics" -}}
{{- $env := .Values.env | default list -}}
{{- if and (include "labeler.standalone" .) .Values.standalone.region -}}
  {{- $env = prepend $env (dict "name" "AWS_REGION" "value" .Values.standalone.region) -}}
{{- end -}}
{{- $names := list -}}
{{- range $env }}{{ $names = append $names .name }}{{ end -}}
{{- range $name, $path := dict "NODE_NAME" "spec.nodeName" "POD_NAME" "metadata.name" -}}
  {{- if not (has $name $names) }}{{ $env = prepend $env (dict "name" $name "valueFrom" (dict "fieldRef" (dict "fieldPath" $path))) }}{{ end -}}
{{- end -}}
image: {{ include "labeler.image" . | quote }}
{{- with .Values.image.pullPolicy }}
imagePullPolicy: {{ . }}
{{- end }}
env:
{{ toYaml $env }}
securityContext:
  {{- toYaml .Values.securityContext | nindent 2 }}
resources:
  {{- toYaml .Values.resources | nindent 2 }}
{{- end }}

{{/* Takes a dict of root, the name of the policy's ConfigMap, and that of the webhook's Secret or "". */}}
{{- define "labeler.volumes" -}}
{{- $volumes := .root.Values.extraVolumes | default list -}}
{{- $mounts := .root.Values.extraVolumeMounts | default list -}}
{{- if .root.Values.nodeLabeler.policy -}}
  {{- $volumes = append $volumes (dict "name" "node-labeler-policy" "configMap" (dict "name" .policy)) -}}
  {{- $mounts = append $mounts (dict "name" "node-labeler-policy" "mountPath" "/etc/aws-node-labeler/policy" "readOnly" true) -}}
{{- end -}}
{{- if .tls -}}
  {{- $volumes = append $volumes (dict "name" "node-labeler-tls" "secret" (dict "secretName" .tls)) -}}
  {{- $mounts = append $mounts (dict "name" "node-labeler-tls" "mountPath" "/etc/aws-node-labeler/tls" "readOnly" true) -}}
{{- end -}}
{{- dict "volumes" $volumes "mounts" $mounts | toYaml -}}
{{- end }}
