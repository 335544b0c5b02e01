{{- if .Values.admissionPolicies.enabled }}
{{- $operator := printf "system:serviceaccount:%s:machineid" .Release.Namespace }}

{{- include "machineid.policy" (dict "root" . "name" "machineid-new-pods") }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
  # The API server converts the whole pod once for the match conditions of each policy, and twice more if they hold.
  # So this is the only policy on new pods, and a pod that is plainly in order goes no further.
  matchConditions:
    - name: may-be-wrong
      expression: >-
        has(object.metadata.annotations) && object.metadata.annotations.exists(key, key.matches('(?i)^machineid[.]dev/')) ||
        has(object.metadata.labels) &&
          object.metadata.labels.exists(key, key.startsWith('machineid.dev/') && key != 'machineid.dev/namespace') ||
        ('machineid.dev/namespace' in object.metadata.?labels.orValue({})
          ? size({{ include "machineid.gates" "object" }}) == 0
          : has(object.spec.schedulingGates) || {{- include "machineid.podReadsId" . | nindent 12 }})
  variables:
    - name: pod
      expression: dyn(object.metadata)
    {{- include "machineid.slipVariables" . | nindent 4 }}
    - name: gated
      expression: size({{ include "machineid.gates" "object" }}) > 0
    - name: readsId
      expression: >-
        {{- include "machineid.podReadsId" . | nindent 8 }}
    # The API server notes who wrote which field before it calls any webhook.
    - name: labelledByAuthor
      expression: >-
        dyn(object.metadata).?managedFields.orValue([]).exists(entry,
          entry.?fieldsV1[?'f:metadata'][?'f:labels'][?'f:machineid.dev/namespace'].hasValue())
  validations:
    {{- include "machineid.slipValidations" . | indent 4 }}
    - expression: variables.labelled || !(variables.gated || variables.readsId)
      reason: Forbidden
      message: >-
        this pod refers to a machine id, but asks for none; add the label machineid.dev/namespace=POOL
        (with kubectl debug --copy-to, pass --keep-labels)
    - expression: "!variables.labelled || variables.gated || variables.labelledByAuthor"
      reason: Forbidden
      message: >-
        another webhook added the label machineid.dev/namespace, and the machineid webhook did not run after it; put
        the label in the pod's template, or give that webhook's MutatingWebhookConfiguration a name that sorts
        before "machineid", because webhooks run in that order
    - expression: "!variables.labelled || variables.gated"
      reason: Forbidden
      message: >-
        this pod asks for a machine id, but the machineid webhook has not admitted it;
        install the machineid chart, or remove the label machineid.dev/namespace
    - expression: >-
        !variables.labelled || !('machineid.dev/id' in object.metadata.labels) &&
        !object.metadata.?annotations.orValue({}).exists(key, key.matches('^{{ include "machineid.operatorsAnnotation" . }}$'))
      reason: Forbidden
      message: a new pod cannot bring a machine id with it; remove machineid.dev/id and the operator's other annotations

{{- include "machineid.policy" (dict "root" . "name" "machineid-pod-edits") }}
spec:
  failurePolicy: Fail
  matchConstraints:
    # This selects a pod that has the label before or after the change.
    objectSelector:
      matchExpressions:
        - {key: machineid.dev/namespace, operator: Exists}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods, pods/status], operations: [UPDATE]}
  matchConditions:
    - name: not-the-operator
      expression: request.userInfo.username != '{{ $operator }}'
    # A kubelet's reports go no further.
    - name: changes-labels-annotations-or-gates
      expression: >-
        object.metadata.?labels != oldObject.metadata.?labels ||
        object.metadata.?annotations != oldObject.metadata.?annotations ||
        object.spec.?schedulingGates != oldObject.spec.?schedulingGates
  variables:
    {{- range $map := list "labels" "annotations" }}
    - name: new_{{ $map }}
      expression: object.metadata.?{{ $map }}.orValue({})
    - name: old_{{ $map }}
      expression: oldObject.metadata.?{{ $map }}.orValue({})
    - name: changed_{{ $map }}
      expression: >-
        variables.new_{{ $map }}.filter(key, key.startsWith('machineid.dev/') && !(key in variables.old_{{ $map }})) +
        variables.old_{{ $map }}.filter(key, key.startsWith('machineid.dev/') &&
          !(key in variables.new_{{ $map }} && variables.new_{{ $map }}[key] == variables.old_{{ $map }}[key]))
    {{- end }}
  validations:
    - expression: >-
        size({{ include "machineid.gates" "oldObject" }}) ==
        size({{ include "machineid.gates" "object" }})
      reason: Forbidden
      message: >-
        only the machineid operator lifts the gate machineid.dev/lease;
        kubectl describe pod shows what the pod waits for
    {{- range $map := list "label" "annotation" }}
    - expression: size(variables.changed_{{ $map }}s) == 0
      reason: Forbidden
      messageExpression: >-
        'the {{ $map }} ' + variables.changed_{{ $map }}s[0] +
        ' cannot be added, changed or removed on an existing pod; change the workload and replace the pod'
    {{- end }}

{{- include "machineid.policy" (dict "root" . "name" "machineid-bindings") }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods/binding, bindings], operations: [CREATE]}
  matchConditions:
    {{- include "machineid.overwritingBinding" . | nindent 4 }}
  validations:
    - expression: "false"
      reason: Forbidden
      message: >-
        a binding cannot carry machineid.dev/ labels or annotations, which would overwrite the pod's; the
        machineid webhook takes them out, so check that a replica of the operator is ready

{{- include "machineid.policy" (dict "root" . "name" "machineid-debug-containers") }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods/ephemeralcontainers], operations: [UPDATE]}
  validations:
    - expression: >-
        'machineid.dev/namespace' in object.metadata.?labels.orValue({}) ||
        !{{ include "machineid.readsId" "object.spec.?ephemeralContainers.orValue([])" }}
      reason: Forbidden
      message: this container refers to a machine id, but its pod has none; remove the variable

{{- include "machineid.policy" (dict "root" . "name" "machineid-viewer-tokens") }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [serviceaccounts/token]
        resourceNames: [machineid-viewer-token]
        operations: [CREATE]
  validations:
    # With any other audience, a viewer would gain what is granted to all service accounts.
    - expression: object.spec.audiences == ['machineid.dev/viewer'] && object.spec.expirationSeconds <= 600
      reason: Forbidden
      message: a viewer's token has only the audience machineid.dev/viewer, and lasts 10 minutes
{{- end }}
