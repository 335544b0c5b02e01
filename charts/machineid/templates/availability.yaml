apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "machineid.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "machineid.selector" . | nindent 6 }}
{{- if not .Values.priorityClassName }}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: machineid
  labels: {{- include "machineid.labels" . | nindent 4 }}
# The highest that a class outside the system's may have.
value: 1000000000
description: Pods that need a machine id cannot start without the operator.
{{- end }}
