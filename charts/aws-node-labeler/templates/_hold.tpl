{{/* "true" if the values ask for the hold. A dry run keeps the pods' placement and rights as they would be. */}}
{{- define "labeler.holdIsChosen" -}}
{{- if and (include "labeler.standalone" .) .Values.nodeLabeler.enabled .Values.hold.enabled }}true{{ end -}}
{{- end }}

{{- define "labeler.dryRun" -}}
{{- if include "labeler.arg" (list . "node-labeler-dry-run") -}}
  {{- include "labeler.argIsOn" (list . "node-labeler-dry-run") -}}
{{- else if .Values.nodeLabeler.dryRun -}}
  true
{{- end -}}
{{- end }}

{{- define "labeler.mutatingPolicyVersion" -}}
{{- include "labeler.admissionVersion" (dict "root" . "kind" "MutatingAdmissionPolicy" "versions" (list "v1" "v1beta1") "since" "1.36") -}}
{{- end }}

{{/* What holds a new Node: "policy", "webhook" or nothing. */}}
{{- define "labeler.holder" -}}
{{- if and (include "labeler.holdIsChosen" .) (not (include "labeler.dryRun" .)) -}}
  {{- if include "labeler.mutatingPolicyVersion" . }}policy{{ else }}webhook{{ end -}}
{{- end -}}
{{- end }}

{{- define "labeler.hasWebhook" -}}
{{- if or .Values.webhook.enabled (eq (include "labeler.holder" .) "webhook") }}true{{ end -}}
{{- end }}

{{- define "labeler.usesWebhookPort" -}}
{{- if or .Values.webhook.enabled (include "labeler.holder" .) }}true{{ end -}}
{{- end }}

{{- define "labeler.webhookPort" -}}
{{- include "labeler.arg" (list . "webhook-secure-port") | default .Values.webhook.port | int -}}
{{- end }}

{{/* The name of the policy, and of the ServiceAccount on which the labeler notes that the hold is armed. */}}
{{- define "labeler.holdSwitch" -}}
{{ include "labeler.leaseName" . }}-hold
{{- end }}

{{- define "labeler.startupTaint" -}}
{{- include "labeler.arg" (list . "node-labeler-startup-taint") | default .Values.nodeLabeler.startupTaint | default "" -}}
{{- end }}

{{/* The keys of all the holds that the labeler lifts, as JSON. */}}
{{- define "labeler.holdKeys" -}}
{{- $builtIn := (.Files.Get "files/generated.json" | fromJson).hold.builtIn -}}
{{- append $builtIn (include "labeler.startupTaint" .) | compact | uniq | toJson -}}
{{- end }}
