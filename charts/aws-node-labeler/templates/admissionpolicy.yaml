{{- include "labeler.checkValues" . -}}
{{- $served := include "labeler.admissionVersion" (dict "root" . "kind" "ValidatingAdmissionPolicy" "versions" (list "v1") "since" "1.30") -}}
{{- if and .Values.admissionPolicy.enabled $served -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ include "labeler.name" . }}
  labels:
    {{- include "labeler.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    # Not CREATE: what the webhook adds is part of the kubelet's own request.
    # A status update can change labels and annotations too.
    - apiGroups: [""]
      apiVersions: [v1]
      operations: [UPDATE]
      resources: [nodes, nodes/status]
      scope: Cluster
  matchConditions:
  - name: kubelet
    expression: '"system:nodes" in request.userInfo.groups'
  validations:
  {{- range $field := list "labels" "annotations" }}
  - message: a kubelet may not change tags.ec2.aws.amazon.com/ {{ $field }}; change the instance's tags instead
    reason: Forbidden
    expression: >-
      [object, oldObject].all(node, !has(node.metadata.{{ $field }}) || node.metadata.{{ $field }}.all(key,
        !key.startsWith("tags.ec2.aws.amazon.com/") ||
        has(object.metadata.{{ $field }}) && key in object.metadata.{{ $field }} &&
        has(oldObject.metadata.{{ $field }}) && key in oldObject.metadata.{{ $field }} &&
        object.metadata.{{ $field }}[key] == oldObject.metadata.{{ $field }}[key]))
  {{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ include "labeler.name" . }}
  labels:
    {{- include "labeler.labels" . | nindent 4 }}
spec:
  policyName: {{ include "labeler.name" . }}
  validationActions: [Deny]
{{- end }}
