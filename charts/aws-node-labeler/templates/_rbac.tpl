{{/*
A binding of the service account to a role. Takes a dict of root, name, role,
and namespace, which is empty for a ClusterRole. With rules, the role too.
*/}}
{{- define "labeler.grant" -}}
{{- $kind := ternary "ClusterRole" "Role" (empty .namespace) -}}
{{- if .rules }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
{{ include "labeler.grantMetadata" . }}
rules:
{{ .rules | trim }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
{{ include "labeler.grantMetadata" . }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ .role | default .name }}
subjects:
{{ include "labeler.subject" .root }}
{{- end }}

{{- define "labeler.grantMetadata" -}}
metadata:
  name: {{ .name }}
  {{- with .namespace }}
  namespace: {{ . }}
  {{- end }}
  labels:
    {{- include "labeler.labels" .root | nindent 4 }}
{{- end }}

{{- define "labeler.clusterRules" }}
- apiGroups: [""]
  resources: [nodes]
  verbs: [list, watch, patch]
- apiGroups: [""]
  resources: [events]
  verbs: [create, patch]
# To tell whether a NoExecute taint would evict a pod from a held Node, and where else its own pod could run.
- apiGroups: [""]
  resources: [pods]
  verbs: [list]
{{- /* A policy file that is mounted by hand may use a pod label too. */}}
{{- if and .Values.instanceTagger.enabled (or (contains "pod-label:" (include "labeler.policy" .)) (include "labeler.arg" (list . "node-labeler-config"))) }}
# For tags from a pod label.
- apiGroups: [""]
  resources: [pods]
  verbs: [watch]
{{- end }}
{{- if and (include "labeler.holdIsChosen" .) (include "labeler.mutatingPolicyVersion" .) }}
# To check that the hold's policy is in force.
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingadmissionpolicybindings]
  resourceNames: [{{ include "labeler.holdSwitch" . }}]
  verbs: [get]
{{- end }}
# To check who asks for /metrics.
- apiGroups: [authentication.k8s.io]
  resources: [tokenreviews]
  verbs: [create]
- apiGroups: [authorization.k8s.io]
  resources: [subjectaccessreviews]
  verbs: [create]
{{- end }}

{{- define "labeler.leaseRules" }}
{{- $leases := list (include "labeler.leaseName" .) }}
{{- if include "labeler.argIsOn" (list . "enable-leader-migration") }}
{{- $leases = append $leases "cloud-provider-extraction-migration" }}
{{- end }}
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [{{ join ", " $leases }}]
  verbs: [get, update]
# The status. It is created by an apply, which RBAC can limit to one name.
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [{{ include "labeler.leaseName" . }}-status]
  verbs: [get, create, patch]
{{- if include "labeler.holdIsChosen" . }}
# To arm the hold.
- apiGroups: [""]
  resources: [serviceaccounts]
  resourceNames: [{{ include "labeler.holdSwitch" . }}]
  verbs: [get, patch]
{{- end }}
{{- end }}

{{/* With --use-service-account-credentials, each controller acts as an account of its own. */}}
{{- define "labeler.credentialRules" }}
{{- $accounts := "node-controller" }}
{{- if ne .Values.mode "standalone" }}
{{- $accounts = "node-controller, service-controller, route-controller, tagging-controller, aws-cloud-provider" }}
{{- end }}
- apiGroups: [""]
  resources: [serviceaccounts]
  verbs: [create]
- apiGroups: [""]
  resources: [serviceaccounts]
  resourceNames: [{{ $accounts }}]
  verbs: [get]
- apiGroups: [""]
  resources: [serviceaccounts/token]
  resourceNames: [{{ $accounts }}]
  verbs: [create]
{{- end }}
