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
