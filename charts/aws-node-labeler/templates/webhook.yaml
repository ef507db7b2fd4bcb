{{- include "labeler.checkValues" . -}}
{{- if include "labeler.hasWebhook" . -}}
{{- $name := printf "%s-webhook" (include "labeler.name" .) -}}
{{- $host := printf "%s.%s.svc" $name .Values.namespace -}}
{{- $certManager := .Values.webhook.certManager -}}
{{- $ca := "" -}}
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  namespace: {{ .Values.namespace }}
  labels:
    {{- include "labeler.labels" . | nindent 4 }}
spec:
  selector:
    {{- include "labeler.selector" . | nindent 4 }}
  ports:
  - name: webhook
    port: {{ include "labeler.webhookPort" . }}
{{- if $certManager.enabled }}
{{- if not $certManager.issuerRef }}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: {{ $name }}
  namespace: {{ .Values.namespace }}
  labels:
    {{- include "labeler.labels" . | nindent 4 }}
spec:
  selfSigned: {}
{{- end }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: {{ $name }}
  namespace: {{ .Values.namespace }}
  labels:
    {{- include "labeler.labels" . | nindent 4 }}
spec:
  secretName: {{ $name }}
  commonName: node-labeler
  dnsNames: [{{ $host }}]
  issuerRef:
    {{- $certManager.issuerRef | default (dict "kind" "Issuer" "name" $name) | toYaml | nindent 4 }}
{{- else }}
{{- $data := (lookup "v1" "Secret" .Values.namespace $name).data }}
{{- if not (and $data (index $data "ca.crt")) }}
{{- /* A burst of Nodes makes many connections, and with ECDSA a handshake costs far less than with RSA. */}}
{{- $authority := genCAWithKey "node-labeler-ca" 3650 (genPrivateKey "ecdsa") }}
{{- $pair := genSignedCertWithKey "node-labeler" nil (list $host) 3650 $authority (genPrivateKey "ecdsa") }}
{{- $data = dict "ca.crt" (b64enc $authority.Cert) "tls.crt" (b64enc $pair.Cert) "tls.key" (b64enc $pair.Key) }}
{{- end }}
{{- $ca = index $data "ca.crt" }}
---
apiVersion: v1
kind: Secret
type: kubernetes.io/tls
metadata:
  name: {{ $name }}
  namespace: {{ .Values.namespace }}
  labels:
    {{- include "labeler.labels" . | nindent 4 }}
  annotations:
    tags.ec2.aws.amazon.com/note: >-
      Helm and Flux keep this certificate. Argo CD and helm template make a new one at each
      rendering, so have Argo CD ignore the difference, or set webhook.certManager.enabled.
data:
  {{- toYaml $data | nindent 2 }}
{{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: {{ $name }}
  labels:
    {{- include "labeler.labels" . | nindent 4 }}
  {{- if $certManager.enabled }}
  annotations:
    cert-manager.io/inject-ca-from: {{ .Values.namespace }}/{{ $name }}
  {{- end }}
webhooks:
- name: node-labeler.tags.ec2.aws.amazon.com
  # The webhook's own pods need Nodes, so it must never keep one out.
  failurePolicy: Ignore
  timeoutSeconds: 3
  sideEffects: None
  admissionReviewVersions: [v1]
  rules:
  - apiGroups: [""]
    apiVersions: [v1]
    operations: [CREATE]
    resources: [nodes]
  clientConfig:
    service:
      name: {{ $name }}
      namespace: {{ .Values.namespace }}
      port: {{ include "labeler.webhookPort" . }}
      path: /node-labeler
    {{- with $ca }}
    caBundle: {{ . }}
    {{- end }}
{{- end }}
