{{- include "labeler.checkValues" . -}}
{{- $holder := include "labeler.holder" . -}}
{{- $hold := (.Files.Get "files/generated.json" | fromJson).hold -}}
{{- /*
The account is there also while the hold is off. Helm does not delete a policy that only a failed
upgrade has made, and such a policy must then find the hold switched off, or no account at all.
*/ -}}
{{- if include "labeler.standalone" . -}}
# No pod uses this account. The labeler arms the hold by annotating it, once it has read AWS.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "labeler.holdSwitch" . }}
  namespace: {{ include "labeler.leaseNamespace" . }}
  labels:
    {{- include "labeler.labels" . | nindent 4 }}
  annotations:
    tags.ec2.aws.amazon.com/hold-by-policy: {{ eq $holder "policy" | quote }}
automountServiceAccountToken: false
{{- end }}
{{- if eq $holder "policy" }}
{{- $name := include "labeler.holdSwitch" . }}
---
apiVersion: admissionregistration.k8s.io/{{ include "labeler.mutatingPolicyVersion" . }}
kind: MutatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels:
    {{- include "labeler.labels" . | nindent 4 }}
spec:
  # No fault in this policy may keep a Node from registering.
  failurePolicy: Ignore
  reinvocationPolicy: Never
  paramKind: {apiVersion: v1, kind: ServiceAccount}
  matchConstraints:
    resourceRules:
    - apiGroups: [""]
      apiVersions: [v1]
      operations: [CREATE]
      resources: [nodes]
      scope: Cluster
  # These are no matchConditions, because the API server converts the whole Node for those once more.
  variables:
  - name: taints
    expression: object.?spec.?taints.orValue([])
  - name: switchedOn
    expression: >-
      params.metadata.?annotations[?"tags.ec2.aws.amazon.com/hold-by-policy"].orValue("") == "true"
  - name: armed
    expression: >-
      params.metadata.?annotations[?{{ quote $hold.armedAnnotation }}].orValue("") == "true"
  # A Node without a providerID may get one from the cloud controller manager that it waits for.
  - name: isInstance
    expression: >-
      object.?spec.?providerID.orValue("") == ""
      ? variables.taints.exists(taint, taint.key == "node.cloudprovider.kubernetes.io/uninitialized")
      : object.spec.providerID.matches({{ quote $hold.providerIDPattern }})
  - name: isControlPlane
    expression: >-
      variables.taints.exists(taint, taint.effect != "PreferNoSchedule" && taint.key in {{ toJson $hold.controlPlaneTaints }})
  - name: isHeld
    expression: >-
      variables.taints.exists(taint, taint.effect != "PreferNoSchedule" && taint.key in {{ include "labeler.holdKeys" . }})
  - name: needsHold
    expression: variables.switchedOn && variables.armed && variables.isInstance && !variables.isControlPlane && !variables.isHeld
  - name: key
    expression: >-
      {{- with include "labeler.startupTaint" . }}
      {{ quote . }}
      {{- else }}
      object.metadata.?labels[?{{ quote $hold.nodePoolLabel }}].hasValue() ? {{ quote $hold.karpenter }} : {{ quote $hold.autoscaler }}
      {{- end }}
  mutations:
  # Taints are an atomic list, which an apply configuration may not change.
  - patchType: JSONPatch
    jsonPatch:
      expression: >-
        !variables.needsHold ? []
        : has(object.spec.taints)
        ? [JSONPatch{op: "add", path: "/spec/taints/-", value: {"key": string(variables.key), "effect": "NoSchedule"}}]
        : [JSONPatch{op: "add", path: "/spec/taints", value: [{"key": string(variables.key), "effect": "NoSchedule"}]}]
---
apiVersion: admissionregistration.k8s.io/{{ include "labeler.mutatingPolicyVersion" . }}
kind: MutatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "labeler.labels" . | nindent 4 }}
spec:
  policyName: {{ $name }}
  paramRef:
    name: {{ include "labeler.holdSwitch" . }}
    namespace: {{ include "labeler.leaseNamespace" . }}
    parameterNotFoundAction: Allow
{{- end }}
