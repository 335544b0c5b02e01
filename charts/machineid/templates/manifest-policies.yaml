{{- /* Policies that catch slips when a manifest is applied. They need no running operator. */}}
{{- if .Values.admissionPolicies.enabled }}

{{- include "machineid.policy" (dict "root" . "name" "machineid-manifests") }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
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
    # What stands on a workload itself, or on a CronJob's job template. Controllers copy both downwards.
    - name: outer
      expression: >-
        request.resource.resource == 'pods' || has(object.metadata.ownerReferences) ? [] :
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
    - expression: size(variables.misplaced) == 0
      reason: Invalid
      message: pods do not get a workload's own labels and annotations; write those of machineid.dev in its pod template
      messageExpression: >-
        'pods do not get the labels and annotations of the workload itself; write ' + variables.misplaced[0] + ' under ' +
        (request.resource.resource == 'cronjobs' ? 'spec.jobTemplate.' : '') + 'spec.template.metadata (machineid.dev/namespace among its labels), or remove it'
    - expression: variables.labelled || size(variables.usersAnnotations) == 0
      reason: Invalid
      message: >-
        a machineid.dev annotation does nothing without the pool's label; write the label machineid.dev/namespace: POOL
        (with kubectl debug --copy-to, pass --keep-labels)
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

{{- include "machineid.policy" (dict "root" . "name" "machineid-manifest-warnings" "action" "Warn") }}
spec:
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
      {{- include "machineid.workloadRules" . | nindent 6 }}
  matchConditions:
    # Only whoever applies a manifest sees a warning.
    - name: written-by-hand
      expression: >-
        !has(object.metadata.ownerReferences) && (oldObject == null || object.metadata.generation != oldObject.metadata.generation)
  variables:
    - name: pod
      expression: >-
        {{ include "machineid.podOf" "object" }}
    - name: labelled
      expression: "'machineid.dev/namespace' in variables.pod.?metadata.?labels.orValue({})"
  validations:
    - expression: >-
        variables.labelled || [variables.pod.?metadata.?labels.orValue({}), variables.pod.?metadata.?annotations.orValue({})]
          .all(entries, entries.all(key, !key.matches('(?i)^machine-?id([.][a-z.]+)?/') || key.startsWith('machineid.dev/')))
      message: >-
        a label or annotation looks like machineid's but is not, so the pod gets no machine id; the label is
        machineid.dev/namespace: POOL
    - expression: >-
        variables.labelled || (variables.pod.spec.containers + variables.pod.spec.?initContainers.orValue([])).all(c,
          !c.?command.orValue([]).exists(text, text.contains('$(MACHINE_ID)')) &&
          !c.?args.orValue([]).exists(text, text.contains('$(MACHINE_ID)')) &&
          !c.?env.orValue([]).exists(v, has(v.value) && v.value.contains('$(MACHINE_ID)')) ||
          has(c.envFrom) || c.?env.orValue([]).exists(v, v.name == 'MACHINE_ID'))
      message: >-
        a container refers to $(MACHINE_ID), but nothing sets it; add the label machineid.dev/namespace: POOL
    - expression: "!variables.labelled || variables.pod.spec.?terminationGracePeriodSeconds.orValue(30) > 0"
      message: >-
        with terminationGracePeriodSeconds 0, nothing proves that a deleted pod has stopped, so each of its machine
        ids is quarantined for minutes; set it to 1 or more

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
