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

{{/* Match conditions: a binding has a label or annotation of the operator's, and is not a trusted scheduler's. */}}
{{- define "machineid.overwritingBinding" -}}
- name: would-overwrite-the-pods-id
  expression: >-
    has(object.metadata.labels) && object.metadata.labels.exists(key, key.startsWith('machineid.dev/')) ||
    has(object.metadata.annotations) && object.metadata.annotations.exists(key, key.startsWith('machineid.dev/'))
{{- with .Values.admissionPolicies.trustedSchedulers }}
- name: not-a-trusted-scheduler
  expression: {{ printf "!(request.userInfo.username in %s)" (toJson .) | quote }}
{{- end }}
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

{{/* CEL: whether the pod in `object` refers to the id in a variable or a volume. */}}
{{- define "machineid.podReadsId" -}}
{{ include "machineid.readsId" "object.spec.containers" }} ||
has(object.spec.initContainers) && {{ include "machineid.readsId" "object.spec.initContainers" }} ||
has(object.spec.volumes) && object.spec.volumes.exists(volume,
  has(volume.downwardAPI) && {{ include "machineid.projectsId" "volume" }} ||
  has(volume.projected) && volume.projected.?sources.orValue([]).exists(source,
    has(source.downwardAPI) && {{ include "machineid.projectsId" "source" }}))
{{- end }}

{{/* CEL: whether the downward API of the volume or source with the given name refers to the id. */}}
{{- define "machineid.projectsId" -}}
{{ . }}.downwardAPI.?items.orValue([]).exists(item, {{ include "machineid.refersToId" "item" }})
{{- end }}
