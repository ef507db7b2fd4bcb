{{/* The cluster's minor version, such as 1.34. */}}
{{- define "labeler.clusterMinor" -}}
{{- regexFind "[0-9]+\\.[0-9]+" .Capabilities.KubeVersion.Version -}}
{{- end }}

{{/* A flag or gate in .Values.args that an image lacks, or nothing. Takes (list $ ENTRY). */}}
{{- define "labeler.lacked" -}}
{{- $args := join " " (index . 0).Values.args -}}
{{- $found := "" -}}
{{- range (index . 1).lacks -}}
  {{- if contains . $args }}{{ $found = . }}{{ end -}}
{{- end -}}
{{- $found -}}
{{- end }}

{{/*
The entry of files/images.yaml to run, as JSON. A cloud controller manager may not be newer
than its API server, so in-process that is the newest entry that is not, or else the oldest.
An image that could not start with the user's args gives way to the next, and "needs" says why.
*/}}
{{- define "labeler.build" -}}
{{- $images := (.Files.Get "files/images.yaml" | fromYaml).images -}}
{{- $chosen := first $images -}}
{{- range rest $images -}}
  {{- $lacked := include "labeler.lacked" (list $ $chosen) -}}
  {{- if or (include "labeler.standalone" $) (semverCompare (print ">=" .kubernetes) (include "labeler.clusterMinor" $)) -}}
    {{- $chosen = . -}}
  {{- else if $lacked -}}
    {{- $chosen = set . "needs" $lacked -}}
  {{- end -}}
{{- end -}}
{{- toJson $chosen -}}
{{- end }}

{{- define "labeler.image" -}}
{{- $image := .Values.image -}}
{{- if $image.digest -}}
  {{- $image.repository }}@{{ $image.digest -}}
{{- else if $image.tag -}}
  {{- $image.repository }}:{{ $image.tag -}}
{{- else -}}
  {{- $build := include "labeler.build" . | fromJson -}}
  {{- $image.repository }}:{{ .Chart.AppVersion }}{{ $build.suffix -}}
  {{- /* Another repository may hold the user's own build, which has another digest. */ -}}
  {{- if eq $image.repository ($build.repository | default "") }}@{{ $build.digest }}{{ end -}}
{{- end -}}
{{- end }}

{{/* Says so if the chart had to choose an image for another minor than the cluster's. */}}
{{- define "labeler.imageWarning" -}}
{{- $cluster := include "labeler.clusterMinor" . -}}
{{- $build := include "labeler.build" . | fromJson -}}
{{- $built := $build.kubernetes -}}
{{- if not (or (include "labeler.standalone" .) .Values.image.tag .Values.image.digest (eq $cluster $built)) -}}
This chart has no image for Kubernetes {{ $cluster }}{{ with $build.needs }} that knows {{ . }}{{ end }}, so it uses the one for {{ $built }}.
  {{- if semverCompare (print "<" $built) $cluster }} A cloud controller manager may not be newer than its API server, so {{ if $build.needs }}take that out of args{{ else }}prefer standalone mode{{ end }}.{{ end -}}
{{- end -}}
{{- end }}
