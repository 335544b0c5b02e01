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
spec: {policyName: {{ $.name }}, validationActions: [{{ $.action | default "Deny" }}]}
{{- end }}
{{- end }}
{{- end }}

{{/* The built-in kinds that have a pod template. */}}
{{- define "machineid.workloadRules" -}}
- {apiGroups: [apps], apiVersions: [v1], resources: [deployments, statefulsets, daemonsets, replicasets], operations: [CREATE, UPDATE]}
- {apiGroups: [batch], apiVersions: [v1], resources: [jobs, cronjobs], operations: [CREATE, UPDATE]}
- {apiGroups: [""], apiVersions: [v1], resources: [replicationcontrollers], operations: [CREATE, UPDATE]}
{{- end }}

{{/* CEL: the object with the given name if it is a pod, and otherwise its pod template. */}}
{{- define "machineid.podOf" -}}
(has(dyn({{ . }}.spec).jobTemplate) ? dyn({{ . }}.spec).jobTemplate.spec.template : has(dyn({{ . }}.spec).template) ? dyn({{ . }}.spec).template : dyn({{ . }}))
{{- end }}

{{/* CEL: whether a binding has a label or annotation of the operator's. */}}
{{- define "machineid.bindingOverwrites" -}}
[object.metadata.?labels.orValue({}), object.metadata.?annotations.orValue({})].exists(entries, entries.exists(key, key.startsWith('machineid.dev/')))
{{- end }}

{{/* A match condition that leaves out the trusted schedulers' requests. */}}
{{- define "machineid.notATrustedScheduler" -}}
name: not-a-trusted-scheduler
expression: {{ printf "!(request.userInfo.username in %s)" (toJson .Values.admissionPolicies.trustedSchedulers) | quote }}
{{- end }}

{{/* A pattern for the names of the annotations that the operator writes on a pod. */}}
{{- define "machineid.operatorsAnnotation" -}}
machineid[.]dev/(ids?([.].*)?|not-before|bits-.*)
{{- end }}

{{/* CEL: the operator's gates on the pod with the given name. */}}
{{- define "machineid.gates" -}}
{{ . }}.spec.?schedulingGates.orValue([]).filter(gate, gate.name.startsWith('machineid.dev/'))
{{- end }}

{{/* CEL: whether the downward-API item with the given name refers to something that the operator writes. */}}
{{- define "machineid.refersToId" -}}
{{ . }}.?fieldRef.?fieldPath.orValue('').matches("'{{ include "machineid.operatorsAnnotation" . }}'")
{{- end }}

{{/* CEL: whether one of the given list of containers has a variable that refers to the id. */}}
{{- define "machineid.readsId" -}}
{{ . }}.exists(c, has(c.env) && c.env.exists(v, has(v.valueFrom) && {{ include "machineid.refersToId" "v.valueFrom" }}))
{{- end }}
