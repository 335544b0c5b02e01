{{- /* Policies that catch slips when a manifest is applied. They need no running operator. */}}
{{- if .Values.admissionPolicies.enabled }}

{{- include "machineid.policy" (dict "root" . "name" "machineid-manifests") }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      {{- include "machineid.workloadRules" . | nindent 6 }}
  matchConditions:
    # An update that leaves the labels and annotations alone must go through, such as the removal of a finalizer.
    - name: new-or-relabelled
      expression: >-
        oldObject == null ||
        {{- range $map := list "labels" "annotations" }}
        {{ include "machineid.podOf" "object" }}.?metadata.?{{ $map }} != {{ include "machineid.podOf" "oldObject" }}.?metadata.?{{ $map }} ||
        {{- end }}
        object.metadata.?labels != oldObject.metadata.?labels
  variables:
    - name: pod
      expression: >-
        {{ include "machineid.podOf" "object" }}.?metadata.orValue({})
    {{- include "machineid.slipVariables" . | nindent 4 }}
    # What stands on a workload itself, or on a CronJob's job template. Controllers copy both downwards.
    - name: outer
      expression: >-
        has(object.metadata.ownerReferences) ? [] :
        [dyn(object.metadata), dyn(object.spec).?jobTemplate.?metadata.orValue({})]
    - name: misplaced
      expression: >-
        variables.outer.map(meta, [meta.?labels.orValue({}), meta.?annotations.orValue({})].map(entries,
          entries.filter(key, key.startsWith('machineid.dev/') && !(key in variables.labels) && !(key in variables.annotations))
            .map(key, key + ': ' + (key.endsWith('/count') ? '"' + entries[key] + '"' : entries[key])).join(', ')).filter(lines, lines != '').join(', ')).filter(lines, lines != '')
    - name: oldPool
      expression: >-
        oldObject == null ? '' : {{ include "machineid.podOf" "oldObject" }}.?metadata.?labels[?'machineid.dev/namespace'].orValue('')
  validations:
    {{- include "machineid.slipValidations" . | indent 4 }}
    - expression: size(variables.misplaced) == 0
      reason: Invalid
      message: pods do not get a workload's own labels and annotations; write those of machineid.dev in its pod template
      messageExpression: >-
        'pods do not get the labels and annotations of the workload itself; write ' + variables.misplaced[0] + ' under ' +
        (request.resource.resource == 'cronjobs' ? 'spec.jobTemplate.' : '') + 'spec.template.metadata (machineid.dev/namespace among its labels), or remove it'
    - expression: >-
        !variables.labelled || variables.oldPool == '' || variables.oldPool == variables.labels['machineid.dev/namespace'] ||
        dyn(object.spec).?strategy.?type.orValue('') == 'Recreate' ||
        (request.resource.resource == 'cronjobs'
          ? size(dyn(oldObject).?status.?active.orValue([])) == 0
          : dyn(oldObject.spec).?replicas.orValue(1) == 0 && dyn(oldObject).?status.?replicas.orValue(0) == 0)
      reason: Forbidden
      message: >-
        the old and the new pods would run side by side with ids from two pools, and so with the same ids. To change
        the pool, stop the old pods first: give a Deployment the strategy Recreate, or scale to 0 and wait until its
        pods are gone, or delete the workload and create it again

{{- include "machineid.policy" (dict "root" . "name" "machineid-pool-deletions") }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [machineid.dev], apiVersions: ["*"], resources: [machineidnamespaces], operations: [DELETE]}
  validations:
    - expression: >-
        'machineid.dev/leases' in oldObject.metadata.?finalizers.orValue([]) || has(oldObject.metadata.deletionTimestamp) ||
        oldObject.?status.?leased.orValue(0) + oldObject.?status.?quarantined.orValue(0) == 0
      reason: Forbidden
      message: >-
        this pool is in use and has lost its finalizer, so it would vanish under running pods; the operator puts the
        finalizer back in a moment, so try again

{{- include "machineid.policy" (dict "root" . "name" "machineid-pool-warnings" "action" "Warn") }}
spec:
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
      - {apiGroups: [machineid.dev], apiVersions: ["*"], resources: [machineidnamespaces], operations: [UPDATE]}
  validations:
    - expression: object.spec.machineBits <= oldObject.spec.machineBits
      message: >-
        a larger machineBits cannot be undone, and a generator that is narrower than the pool may silently wrap its
        id and make duplicates; make sure that every generator of this pool takes the new width
{{- end }}
