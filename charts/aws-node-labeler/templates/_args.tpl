{{/*
The container's arguments. The user's args come after the defaults, which they
beat. --controllers and --feature-gates add up when they are repeated.
*/}}
{{- define "labeler.args" -}}
{{- $standalone := include "labeler.standalone" . -}}
{{- $labeler := .Values.nodeLabeler -}}
{{- $tagger := .Values.instanceTagger -}}
{{- if and $standalone (not (or $labeler.enabled $tagger.enabled)) -}}
  {{- fail "mode: standalone needs nodeLabeler.enabled or instanceTagger.enabled" -}}
{{- end -}}
{{- if and .Values.webhook.enabled (not $labeler.enabled) -}}
  {{- fail "webhook.enabled needs nodeLabeler.enabled" -}}
{{- end -}}
{{- if include "labeler.arg" (list . "node-labeler-hold") -}}
  {{- fail "the chart sets --node-labeler-hold to suit the cluster; take it out of args, and use hold.enabled" -}}
{{- end -}}

{{- $args := list (printf "--kube-api-qps=%d" (int .Values.performance.kubeAPIQPS)) (printf "--kube-api-burst=%d" (int .Values.performance.kubeAPIBurst)) -}}
{{- if $standalone -}}
  {{- $args = append $args (printf "--leader-elect-resource-namespace=%s" .Values.namespace) -}}
{{- else -}}
  {{- $args = append $args (printf "--concurrent-node-syncs=%d" (int .Values.performance.concurrentNodeSyncs)) -}}
  {{- /* The stock route controller is on by default, and exits without a CIDR. */ -}}
  {{- if not (or (include "labeler.arg" (list . "configure-cloud-routes")) (include "labeler.arg" (list . "cluster-cidr"))) -}}
    {{- $args = append $args "--configure-cloud-routes=false" -}}
  {{- end -}}
{{- end -}}

{{- $controllers := list -}}
{{- if not (or $standalone (include "labeler.arg" (list . "controllers"))) -}}
  {{- $controllers = list "*" -}}
{{- end -}}
{{- $gates := list -}}
{{- if $labeler.enabled -}}
  {{- $controllers = append $controllers "node-labeler" -}}
  {{- $gates = append $gates "NodeLabeler=true" -}}
{{- end -}}
{{- if $tagger.enabled -}}
  {{- $controllers = append $controllers "instance-tagger" -}}
  {{- $gates = append $gates "InstanceTagger=true" -}}
{{- end -}}

{{- if $gates -}}
  {{- $flags := dict -}}
  {{- $generated := .Files.Get "files/generated.json" | fromJson -}}
  {{- range $section, $names := $generated.flags -}}
    {{- range $key, $name := $names -}}
      {{- $value := index $.Values $section $key -}}
      {{- if or (kindIs "invalid" $value) (and (eq $section "instanceTagger") (not $tagger.enabled)) -}}
      {{- else if eq $key "policy" -}}
        {{- if $value }}{{ $_ := set $flags $name "/etc/aws-node-labeler/policy/policy.yaml" }}{{ end -}}
      {{- else if kindIs "slice" $value -}}
        {{- $_ := set $flags $name (join "," $value) -}}
      {{- else if kindIs "float64" $value -}}
        {{- /* Helm reads every number as a float, and would print a large one as 1e+06. */ -}}
        {{- $_ := set $flags $name (printf "%.0f" $value) -}}
      {{- else if or (not (kindIs "bool" $value)) $value (has $name $generated.onByDefault) -}}
        {{- $_ := set $flags $name (toString $value) -}}
      {{- end -}}
    {{- end -}}
  {{- end -}}
  {{- $_ := set $flags "node-labeler-hold" (include "labeler.holder" .) -}}
  {{- if .Values.webhook.enabled -}}
    {{- $_ := set $flags "webhooks" "node-labeler" -}}
    {{- if not .Values.hold.enabled }}{{ $_ := set $flags "node-labeler-hold" "none" }}{{ end -}}
  {{- end -}}
  {{- if include "labeler.usesWebhookPort" . -}}
    {{- $_ := set $flags "webhook-secure-port" (int .Values.webhook.port) -}}
  {{- end -}}
  {{- if include "labeler.hasWebhook" . -}}
    {{- $_ := set $flags "webhook-tls-cert-file" "/etc/aws-node-labeler/tls/tls.crt" -}}
    {{- $_ := set $flags "webhook-tls-private-key-file" "/etc/aws-node-labeler/tls/tls.key" -}}
  {{- end -}}
  {{- range $name, $value := $flags -}}
    {{- if $value }}{{ $args = append $args (printf "--%s=%v" $name $value) }}{{ end -}}
  {{- end -}}
{{- end -}}

{{- $args = concat $args (.Values.args | default list) -}}
{{- if $gates -}}
  {{- $args = append $args (printf "--controllers=%s" (join "," $controllers)) -}}
  {{- $args = append $args (printf "--feature-gates=%s" (join "," $gates)) -}}
{{- end -}}
{{- toYaml $args -}}
{{- end }}
