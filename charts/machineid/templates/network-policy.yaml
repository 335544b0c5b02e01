{{- if (.Values.networkPolicy).enabled }}
{{- $bundled := include "machineid.bundled" . }}
{{- $operator := dict "podSelector" (dict "matchLabels" (include "machineid.selector" . | fromYaml)) }}
{{- $servers := dict "podSelector" (dict "matchLabels" (include "machineid.zookeeper.selector" . | fromYaml)) }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "machineid.metadata" . | nindent 2 }}
spec:
  {{- toYaml $operator | nindent 2 }}
  policyTypes: [Ingress, Egress]
  ingress:
    # From anywhere, because no selector matches the API server.
    - ports: [{port: {{ include "machineid.webhookPort" . }}}, {port: {{ include "machineid.httpPort" . }}}]
  egress:
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    # The API server's usual ports.
    - ports: [{port: 443}, {port: 6443}, {port: 8443}]
    {{- if $bundled }}
    - to: [{{ toJson $servers }}]
      ports: [{port: 2181}]
    {{- else }}
    - ports:
        {{- range include "machineid.zookeeper.ports" .Values.zookeeper.connect | fromJsonArray }}
        - port: {{ . }}
        {{- end }}
    {{- end }}
{{- if $bundled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: machineid-zookeeper
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge (dict) $servers.podSelector.matchLabels (include "machineid.labels" . | fromYaml) | toYaml | nindent 4 }}
spec:
  {{- toYaml $servers | nindent 2 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - from: [{{ toJson $servers }}]
    - ports: [{port: 2181}]
      {{- /* No selector matches a pod on the host's network. */}}
      {{- if not .Values.hostNetwork }}
      from: [{{ toJson $operator }}]
      {{- end }}
  egress:
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    - to: [{{ toJson $servers }}]
{{- end }}
{{- end }}
