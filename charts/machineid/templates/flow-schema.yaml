{{- if .Values.flowSchema.enabled }}
# Every labelled pod waits for the operator's writes, as it does for the scheduler's. So they share the scheduler's
# priority level, and do not queue behind the requests of every other service account.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: machineid
  labels: {{- include "machineid.labels" . | nindent 4 }}
spec:
  priorityLevelConfiguration: {name: workload-high}
  # After the control plane's own schemas, and before the one for all service accounts.
  matchingPrecedence: 1000
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: {name: machineid, namespace: {{ .Release.Namespace | quote }}}
      resourceRules:
        - {apiGroups: ["*"], resources: ["*"], verbs: ["*"], clusterScope: true, namespaces: ["*"]}
{{- end }}
