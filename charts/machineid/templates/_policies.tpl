{{/*
Starts a ValidatingAdmissionPolicy and its binding; the policy's spec follows.
They outlive the release, because pods keep their ids while the operator is away.
*/}}
{{- define "machineid.policy" -}}
{{- range $kind := list "ValidatingAdmissionPolicyBinding" "ValidatingAdmissionPolicy" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ $.name }}
  labels: {{- include "machineid.labels" $.root | nindent 4 }}
  annotations: {helm.sh/resource-policy: keep}
{{- if hasSuffix "Binding" $kind }}
spec: {policyName: {{ $.name }}, validationActions: [Deny]}
{{- end }}
{{- end }}
{{- end }}

{{/* CEL: whether the pod with the given name has the gate. */}}
{{- define "machineid.gated" -}}
{{ . }}.spec.?schedulingGates.orValue([]).exists(gate, gate.name == 'machineid.dev/lease')
{{- end }}

{{/* CEL: whether the downward-API item with the given name refers to something that the operator writes. */}}
{{- define "machineid.refersToId" -}}
{{ . }}.?fieldRef.?fieldPath.orValue('').matches("'machineid[.]dev/(id|ids|not-before|bits-.*)'")
{{- end }}

{{/* CEL: whether one of the given list of containers has a variable that refers to the id. */}}
{{- define "machineid.readsId" -}}
{{ . }}.exists(c, has(c.env) && c.env.exists(v, has(v.valueFrom) && {{ include "machineid.refersToId" "v.valueFrom" }}))
{{- end }}
