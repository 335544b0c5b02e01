apiVersion: v1
kind: Service
metadata: {{- include "machineid.metadata" . | nindent 2 }}
spec:
  selector: {{- include "machineid.selector" . | nindent 4 }}
  ports:
    - {name: webhook, port: 443, targetPort: webhook}
    - {name: http, port: 8080, targetPort: http}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: machineid
  labels: {{- include "machineid.labels" . | nindent 4 }}
webhooks:
  - name: pods.machineid.dev
    # The operator keeps caBundle, so every render is the same.
    clientConfig:
      service: {name: machineid, namespace: {{ .Release.Namespace | quote }}, path: /, port: 443}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE], scope: Namespaced}
    objectSelector:
      matchExpressions:
        - {key: machineid.dev/namespace, operator: Exists}
    failurePolicy: Fail
    # Containers that other webhooks inject get the variables too.
    reinvocationPolicy: IfNeeded
    sideEffects: None
    timeoutSeconds: 10
    admissionReviewVersions: [v1]
  # It only warns about a pool that does not exist, so it never stands in a workload's way.
  - name: workloads.machineid.dev
    clientConfig:
      service: {name: machineid, namespace: {{ .Release.Namespace | quote }}, path: /workloads, port: 443}
    rules:
      {{- include "machineid.workloadRules" . | nindent 6 }}
    matchConditions:
      - name: written-by-hand-and-asks-for-an-id
        expression: >-
          !has(object.metadata.ownerReferences) &&
          'machineid.dev/namespace' in {{ include "machineid.podOf" "object" }}.?metadata.?labels.orValue({})
    failurePolicy: Ignore
    sideEffects: None
    timeoutSeconds: 2
    admissionReviewVersions: [v1]
  # Volcano copies a pod's annotations into its binding. This takes ours out, and a policy refuses any that are left.
  - name: bindings.machineid.dev
    clientConfig:
      service: {name: machineid, namespace: {{ .Release.Namespace | quote }}, path: /bindings, port: 443}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods/binding, bindings], operations: [CREATE]}
    matchConditions:
      - name: would-overwrite-the-pods-id
        expression: >-
          {{ include "machineid.bindingOverwrites" . }}
      {{- if .Values.admissionPolicies.trustedSchedulers }}
      - {{- include "machineid.notATrustedScheduler" . | nindent 8 }}
      {{- end }}
    failurePolicy: Ignore
    sideEffects: None
    timeoutSeconds: 5
    admissionReviewVersions: [v1]
