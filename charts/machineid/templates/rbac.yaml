{{- $supplied := include "machineid.suppliedSecret" . }}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "machineid.metadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: machineid
  labels: {{- include "machineid.labels" . | nindent 4 }}
rules:
  # Follow the pools, and keep a finalizer on those in use.
  - {apiGroups: [machineid.dev], resources: [machineidnamespaces], verbs: [get, list, watch, patch]}
  # Report their state, and keep the witness.
  - {apiGroups: [machineid.dev], resources: [machineidnamespaces/status], verbs: [patch]}
  # Follow labelled pods, write their ids, and delete one whose id has another live holder.
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch, patch, delete]}
  # Write the Leased condition.
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
  # Learn whether a quarantined id's node is healthy, out of service or gone.
  - {apiGroups: [""], resources: [nodes], verbs: [get, list]}
  # Match a pool's namespaceSelector, and name the cluster after kube-system's UID.
  - {apiGroups: [""], resources: [namespaces], verbs: [get]}
  # Learn whether a StatefulSet still wants an ordinal.
  - {apiGroups: [apps], resources: [statefulsets], verbs: [get]}
  # Tell users why a pod waits.
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create, patch]}
  # Check a viewer's token.
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
  # Keep the webhook's caBundle.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [machineid]
    verbs: [get, list, watch, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: machineid
  labels: {{- include "machineid.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: machineid}
subjects:
  - {kind: ServiceAccount, name: machineid, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "machineid.metadata" . | nindent 2 }}
rules:
  # Share the webhook's certificate among the replicas.
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ $supplied | default "machineid-webhook" | quote }}]
    verbs: [get, list, watch{{ if not $supplied }}, create, patch{{ end }}]
  # Keep to one active replica, and confirm the spare ids. RBAC cannot limit a create to one name.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [machineid-active, machineid-spares], verbs: [get, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- include "machineid.metadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: machineid}
subjects:
  - {kind: ServiceAccount, name: machineid, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: machineid-node-leases
  namespace: kube-node-lease
  labels: {{- include "machineid.labels" . | nindent 4 }}
rules:
  # See that a node's kubelet was alive throughout a quarantine.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: machineid-node-leases
  namespace: kube-node-lease
  labels: {{- include "machineid.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: machineid-node-leases}
subjects:
  - {kind: ServiceAccount, name: machineid, namespace: {{ .Release.Namespace | quote }}}
---
# Unbound: give it to the people who may run admin commands.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: machineid-admin
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "machineid.labels" . | nindent 4 }}
rules:
  # Find an operator pod, and run the command in it.
  - {apiGroups: [""], resources: [pods], verbs: [get, list]}
  - {apiGroups: [""], resources: [pods/exec], verbs: [get, create]}
