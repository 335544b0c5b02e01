# It has no rights. A token for it shows the operator that RBAC has approved a viewer.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: machineid-viewer-token
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "machineid.labels" . | nindent 4 }}
automountServiceAccountToken: false
---
# Unbound: give it to the people who may run the commands that only read.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: machineid-viewer
  labels: {{- include "machineid.labels" . | nindent 4 }}
rules:
  # See the pools with kubectl.
  - {apiGroups: [machineid.dev], resources: [machineidnamespaces], verbs: [get, list, watch]}
  # Find the operator's namespace.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [machineid]
    verbs: [get]
  # Get the token that the operator asks for.
  - {apiGroups: [""], resources: [serviceaccounts/token], resourceNames: [machineid-viewer-token], verbs: [create]}
  # Ask the operator, through the API server.
  - {apiGroups: [""], resources: [services/proxy], resourceNames: ["https:machineid:webhook"], verbs: [get]}
