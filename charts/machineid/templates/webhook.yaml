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
  # It only warns of likely mistakes, so it never stands in a manifest's way.
  - name: workloads.machineid.dev
    clientConfig:
      service: {name: machineid, namespace: {{ .Release.Namespace | quote }}, path: /workloads, port: 443}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
      {{- include "machineid.workloadRules" . | nindent 6 }}
    # Only whoever applies a manifest sees a warning. This leaves out what the built-in controllers make, at no cost.
    objectSelector:
      matchExpressions:
        {{- range list "pod-template-hash" "controller-revision-hash" "batch.kubernetes.io/job-name" }}
        - {key: {{ . }}, operator: DoesNotExist}
        {{- end }}
    matchConditions:
      - name: written-by-hand-and-mentions-machine-ids
        expression: >-
          !has(object.metadata.ownerReferences) && [{{ include "machineid.podOf" "object" }}].exists(pod,
            [pod.?metadata.?labels.orValue({}), pod.?metadata.?annotations.orValue({})]
              .exists(entries, entries.exists(key, key.matches('(?i)^machine-?id[./]'))) ||
            (pod.?spec.?containers.orValue([]) + pod.?spec.?initContainers.orValue([])).exists(c,
              (c.?command.orValue([]) + c.?args.orValue([])).exists(text, text.contains('$(MACHINE_ID)')) ||
              has(c.env) && c.env.exists(v, has(v.value) && v.value.contains('$(MACHINE_ID)'))))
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
      {{- include "machineid.overwritingBinding" . | nindent 6 }}
    failurePolicy: Ignore
    sideEffects: None
    timeoutSeconds: 5
    admissionReviewVersions: [v1]
