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
  {{- $flags := dict
    "node-labeler-allowed-prefixes" (join "," $labeler.allowedPrefixes)
    "node-labeler-denied-prefixes" (join "," $labeler.deniedPrefixes)
    "node-labeler-import-tags" (join "," $labeler.importTags)
    "node-labeler-cluster-autoscaler-tags" $labeler.clusterAutoscalerTags
    "node-labeler-autoscaling-group-tags" $labeler.autoscalingGroupTags
    "node-labeler-sanitize-values" $labeler.sanitizeValues
    "node-labeler-resync-period" (toString $labeler.resyncPeriod)
    "node-labeler-startup-taint" $labeler.startupTaint
    "node-labeler-startup-timeout" (toString $labeler.startupTimeout)
    "node-labeler-verify-node-name" (toString $labeler.verifyNodeName)
    "node-labeler-cluster-id" $labeler.clusterID
    "node-labeler-dry-run" $labeler.dryRun -}}
  {{- if $labeler.policy -}}
    {{- $_ := set $flags "node-labeler-config" "/etc/aws-node-labeler/policy/policy.yaml" -}}
  {{- end -}}
  {{- if $tagger.enabled -}}
    {{- $_ := set $flags "instance-tagger-labels" (join "," $tagger.labels) -}}
    {{- $_ := set $flags "instance-tagger-resources" (join "," $tagger.resources) -}}
  {{- end -}}
  {{- if .Values.webhook.enabled -}}
    {{- $_ := set $flags "webhooks" "node-labeler" -}}
    {{- $_ := set $flags "webhook-secure-port" (int .Values.webhook.port) -}}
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
