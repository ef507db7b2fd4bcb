{{- define "labeler.standalone" -}}
{{- if eq .Values.mode "standalone" }}true{{ end -}}
{{- end }}

{{- define "labeler.name" -}}
{{- if include "labeler.standalone" . }}{{ .Values.standalone.name }}{{ else }}{{ .Values.nameOverride }}{{ end -}}
{{- end }}

{{- define "labeler.serviceAccount" -}}
{{- if (.Values.serviceAccount).name }}{{ .Values.serviceAccount.name }}
{{- else if include "labeler.standalone" . }}{{ .Values.standalone.name }}{{ else }}{{ .Values.serviceAccountName }}{{ end -}}
{{- end }}

{{/* The stock chart's selector, which cannot change on an upgrade from it. */}}
{{- define "labeler.selector" -}}
k8s-app: {{ include "labeler.name" . }}
{{- end }}

{{- define "labeler.labels" -}}
{{ include "labeler.selector" . }}
app.kubernetes.io/name: {{ .Chart.Name }}
{{- /* Flux appends +DIGEST to the version. */}}
helm.sh/chart: {{ regexReplaceAll "[-_.]+$" (printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" | trunc 63) "" }}
{{- end }}

{{/*
The value of a flag in .Values.args: "true" if it has none, nothing if it is absent.
Takes (list $ NAME).
*/}}
{{- define "labeler.arg" -}}
{{- $flag := printf "--%s" (index . 1) -}}
{{- $value := "" -}}
{{- $previous := "" -}}
{{- range (index . 0).Values.args -}}
  {{- if eq . $flag }}{{ $value = "true" -}}
  {{- else if hasPrefix (printf "%s=" $flag) . }}{{ $value = trimPrefix (printf "%s=" $flag) . -}}
  {{- else if and (eq $previous $flag) (not (hasPrefix "--" .)) }}{{ $value = . -}}
  {{- end -}}
  {{- $previous = . -}}
{{- end -}}
{{- $value -}}
{{- end }}

{{/* "true" if a switch in .Values.args is on. Takes (list $ NAME). */}}
{{- define "labeler.argIsOn" -}}
{{- if has (include "labeler.arg" . | lower) (list "true" "t" "1") }}true{{ end -}}
{{- end }}

{{/*
The version in which the cluster serves a kind of admission policy, or nothing. Takes a dict of
root, kind, versions, and since, which is the Kubernetes version that first serves it by default.
Helm and Argo CD list the cluster's kinds. helm template alone knows only the cluster's version.
*/}}
{{- define "labeler.admissionVersion" -}}
{{- $served := .root.Capabilities.APIVersions -}}
{{- $found := "" -}}
{{- range $version := .versions -}}
  {{- if $served.Has (printf "admissionregistration.k8s.io/%s/%s" $version $.kind) }}{{ $found = $found | default $version }}{{ end -}}
{{- end -}}
{{- $listsKinds := $served.Has "admissionregistration.k8s.io/v1/MutatingWebhookConfiguration" -}}
{{- if and (not $listsKinds) (semverCompare (print ">=" .since) (include "labeler.clusterMinor" .root)) -}}
  {{- $found = $found | default "v1" -}}
{{- end -}}
{{- $found -}}
{{- end }}

{{/*
Cilium's operator does not tolerate the hold, and no pod gets an address until it runs. So if all
Nodes are new, the labeler must be able to start without an address of its own.
*/}}
{{- define "labeler.hostNetwork" -}}
{{- $chosen := toString .Values.hostNetworking | lower -}}
{{- if or (kindIs "invalid" .Values.hostNetworking) (eq $chosen "") -}}
  {{- if and (include "labeler.holdIsChosen" .) (.Capabilities.APIVersions.Has "cilium.io/v2") }}true{{ end -}}
{{- else if ne $chosen "false" -}}
  true
{{- end -}}
{{- end }}

{{- define "labeler.leaseName" -}}
{{- include "labeler.arg" (list . "leader-elect-resource-name") | default (ternary "aws-node-labeler" "cloud-controller-manager" (eq .Values.mode "standalone")) -}}
{{- end }}

{{- define "labeler.leaseNamespace" -}}
{{- include "labeler.arg" (list . "leader-elect-resource-namespace") | default (ternary .Values.namespace "kube-system" (eq .Values.mode "standalone")) -}}
{{- end }}

{{- define "labeler.securePort" -}}
{{- include "labeler.arg" (list . "secure-port") | default "10258" -}}
{{- end }}

{{- define "labeler.policy" -}}
{{- with .Values.nodeLabeler.policy -}}
  {{- if kindIs "string" . -}}
    {{- . -}}
  {{- else -}}
    {{- merge (deepCopy .) (dict "apiVersion" "tags.ec2.aws.amazon.com/v1alpha1" "kind" "NodeLabelerConfiguration") | toYaml -}}
  {{- end -}}
{{- end -}}
{{- end }}

{{- define "labeler.subject" -}}
- kind: ServiceAccount
  name: {{ include "labeler.serviceAccount" . }}
  namespace: {{ .Values.namespace }}
{{- end }}
