{{/* The cluster's minor version, such as 1.34. */}}
{{- define "labeler.clusterMinor" -}}
{{- regexFind "[0-9]+\\.[0-9]+" .Capabilities.KubeVersion.Version -}}
{{- end }}

{{/*
The entry of files/images.yaml to run, as JSON. A cloud controller manager may not be newer
than its API server, so in-process that is the newest entry that is not.
*/}}
{{- define "labeler.build" -}}
{{- $images := (.Files.Get "files/images.yaml" | fromYaml).images -}}
{{- $cluster := include "labeler.clusterMinor" . -}}
{{- $chosen := dict -}}
{{- range $images -}}
  {{- if or (include "labeler.standalone" $) (semverCompare (print ">=" .kubernetes) $cluster) -}}
    {{- $chosen = . -}}
  {{- end -}}
{{- end -}}
{{- if not $chosen -}}
  {{- fail (printf "the cluster has Kubernetes %s, this chart's oldest image is for %s, and a cloud controller manager may not be newer than its API server; use mode: standalone, publish a chart with an image for your minor, or choose an image yourself with image.tag" $cluster (first $images).kubernetes) -}}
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

{{/* Says so if the chart had to choose an image for an older minor than the cluster's. */}}
{{- define "labeler.imageWarning" -}}
{{- if not (or (include "labeler.standalone" .) .Values.image.tag .Values.image.digest) -}}
  {{- $cluster := include "labeler.clusterMinor" . -}}
  {{- $built := (include "labeler.build" . | fromJson).kubernetes -}}
  {{- if ne $cluster $built -}}
This chart has no image for Kubernetes {{ $cluster }}, so it uses the one for {{ $built }}.
  {{- end -}}
{{- end -}}
{{- end }}
