{{- include "labeler.checkValues" . -}}
{{- $name := include "labeler.name" . -}}
{{- $standalone := include "labeler.standalone" . -}}

{{- include "labeler.grant" (dict "root" . "name" (printf "%s:nodes" $name) "rules" (include "labeler.clusterRules" .)) }}
{{- include "labeler.grant" (dict "root" . "name" (printf "%s:lease" $name) "namespace" (include "labeler.leaseNamespace" .) "rules" (include "labeler.leaseRules" .)) }}

{{- if include "labeler.argIsOn" (list . "use-service-account-credentials") }}
{{- include "labeler.grant" (dict "root" . "name" (printf "%s:credentials" $name) "namespace" "kube-system" "rules" (include "labeler.credentialRules" .)) }}
{{- end }}

{{- if $standalone }}
{{- include "labeler.grant" (dict "root" . "name" (printf "%s:apiserver-authentication-reader" $name) "namespace" "kube-system" "role" "extension-apiserver-authentication-reader") }}
{{- else }}
{{- include "labeler.grant" (dict "root" . "name" .Values.roleBindingName "namespace" "kube-system" "role" .Values.roleName) }}
{{- include "labeler.grant" (dict "root" . "name" .Values.clusterRoleName "rules" (toYaml (.Values.clusterRoleRules | default list))) }}
{{- end }}
