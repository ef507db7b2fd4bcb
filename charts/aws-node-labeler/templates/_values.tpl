{{/* Every template starts with this. It refuses values that are misspelt or incomplete. */}}
{{- define "labeler.checkValues" -}}
{{- $generated := .Files.Get "files/generated.json" | fromJson -}}
{{- $unknown := include "labeler.unknownKeys" . | fromJsonArray -}}
{{- range $key := without $unknown "global" -}}
  {{- $held := index $.Values $key -}}
  {{- if and (kindIs "map" $held) (pick $held "mode" "nodeLabeler" "instanceTagger") -}}
    {{- fail (printf "the values under %q are meant for an umbrella chart, and this chart would ignore them; move them to the top level, or install the umbrella chart" $key) -}}
  {{- end -}}
  {{- range $known := $generated.keys -}}
    {{- if include "labeler.nearMiss" (list $key $known) -}}
      {{- fail (printf "the values have the unknown key %q; did you mean %q?" $key $known) -}}
    {{- end -}}
  {{- end -}}
  {{- range $section, $flags := $generated.flags -}}
    {{- if hasPrefix (lower $section | trunc (sub (len $section) 3 | int)) (regexReplaceAll "[-_]" (lower $key) "") -}}
      {{- fail (printf "the values have the unknown key %q; did you mean %q?" $key $section) -}}
    {{- else if and (hasKey $flags $key) (ne $key "labels") -}}
      {{- fail (printf "the values have the key %q at the top; it belongs under %q" $key $section) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- $lacking := list -}}
{{- range $generated.sections }}{{ if not (index $.Values .) }}{{ $lacking = append $lacking . }}{{ end }}{{ end -}}
{{- if eq (join "," $lacking) "nodeLabeler" -}}
  {{- fail "nodeLabeler is empty in the values, which would drop all of its settings; fill it in, or take the key out" -}}
{{- else if $lacking -}}
  {{- fail (printf "the values lack this chart's defaults for %s. If you gave --reuse-values, which keeps the old chart's defaults, give --reset-then-reuse-values or your values file instead. Otherwise take the empty key out of the values" (join ", " $lacking)) -}}
{{- end -}}
{{- if not .Values.mode -}}
  {{- fail "mode is not set; were the values left out? Add \"mode: standalone\" to run beside the cluster's cloud controller manager, as on EKS, or \"mode: in-process\" to replace it" -}}
{{- end -}}
{{- /* A cloud config may have the ID, which the preflight then checks. */ -}}
{{- $clusterID := or (trim (.Values.nodeLabeler.clusterID | default "")) (include "labeler.arg" (list . "node-labeler-cluster-id")) (include "labeler.arg" (list . "cloud-config")) -}}
{{- if and (include "labeler.standalone" .) (not $clusterID) -}}
  {{- fail "mode: standalone needs nodeLabeler.clusterID; set it to the EKS cluster's name, or to the ID in the instances' tag kubernetes.io/cluster/ID" -}}
{{- end -}}
{{- end }}

{{- define "labeler.unknownKeys" -}}
{{- $known := (.Files.Get "files/generated.json" | fromJson).keys -}}
{{- $unknown := list -}}
{{- range $key, $_ := .Values }}{{ if not (has $key $known) }}{{ $unknown = append $unknown $key }}{{ end }}{{ end -}}
{{- toJson $unknown -}}
{{- end }}

{{/*
Takes (list KEY KNOWN). Apart from letter case, dashes and underscores, a near miss has
one letter more, fewer, changed or out of place. Short keys only get a plural wrong.
*/}}
{{- define "labeler.nearMiss" -}}
{{- $variants := list -}}
{{- range $key := . -}}
  {{- $word := regexReplaceAll "[-_]|s$" (lower $key) "" -}}
  {{- $shortened := list $word -}}
  {{- if gt (len (index $ 1)) 5 -}}
    {{- range $i := until (len $word) -}}
      {{- $shortened = append $shortened (print (substr 0 $i $word) (substr (add1 $i | int) (len $word) $word)) -}}
    {{- end -}}
  {{- end -}}
  {{- $variants = append $variants $shortened -}}
{{- end -}}
{{- range first $variants }}{{ if has . (last $variants) }}true{{ end }}{{ end -}}
{{- end }}
