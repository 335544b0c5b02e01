{{/* What the policies on pods and on workloads share. Each defines the variable `pod`, a pod's metadata. */}}

{{- define "machineid.slipVariables" -}}
- name: labels
  expression: variables.pod.?labels.orValue({})
- name: annotations
  expression: variables.pod.?annotations.orValue({})
- name: labelled
  expression: "'machineid.dev/namespace' in variables.labels"
- name: wrongLabels
  expression: >-
    variables.labels.filter(key, key.startsWith('machineid.dev/') && !(key in ['machineid.dev/namespace', 'machineid.dev/id']))
- name: usersAnnotations
  expression: >-
    variables.annotations.filter(key, key.matches('(?i)^machineid[.]dev/') && !key.matches('^{{ include "machineid.operatorsAnnotation" . }}$'))
- name: wrongAnnotations
  expression: >-
    variables.usersAnnotations.filter(key, !(key in ['machineid.dev/count', 'machineid.dev/containers']) &&
      !(key == 'machineid.dev/namespace' && variables.labelled))
{{- end }}

{{- define "machineid.slipValidations" -}}
{{- range $map := list "Label" "Annotation" }}
- expression: size(variables.wrong{{ $map }}s) == 0
  reason: Invalid
  message: machineid knows the label machineid.dev/namespace and the annotations machineid.dev/count and machineid.dev/containers
  messageExpression: >-
    variables.wrong{{ $map }}s.map(key, 'machineid has no {{ lower $map }} ' + key + '; in its place, write ' +
      (key.matches('(?i)/.*contain') ? 'the annotation machineid.dev/containers: "' :
       key.matches('(?i)/.*(cou?nt|num)') || variables.{{ lower $map }}s[key].matches('^[0-9]+$') ? 'the annotation machineid.dev/count: "' : '') +
      (key.matches('(?i)/.*(contain|cou?nt|num)') || variables.{{ lower $map }}s[key].matches('^[0-9]+$')
        ? variables.{{ lower $map }}s[key] + '"' : 'the label machineid.dev/namespace: ' + variables.{{ lower $map }}s[key]))[0]
{{- end }}
- expression: variables.labelled || size(variables.usersAnnotations) == 0
  reason: Invalid
  message: >-
    a machineid.dev annotation does nothing without the pool's label; write the label machineid.dev/namespace: POOL
    (with kubectl debug --copy-to, pass --keep-labels)
{{- end }}
