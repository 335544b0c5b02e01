{{/*
Names do not depend on the release's: a cluster has one operator, and a second install must fail.
*/}}

{{- define "machineid.selector" -}}
app.kubernetes.io/name: machineid
{{- end }}

{{- define "machineid.labels" -}}
{{ include "machineid.selector" . }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* The metadata of a namespaced object that is called machineid. */}}
{{- define "machineid.metadata" -}}
name: machineid
namespace: {{ .Release.Namespace | quote }}
labels: {{- include "machineid.labels" . | nindent 2 }}
{{- end }}

{{/* The Secret of a certificate that the operator does not issue itself, or nothing. */}}
{{- define "machineid.suppliedSecret" -}}
{{- with .Values.certificate }}
{{- if and .certManager.enabled .existingSecret }}
{{- fail "set only one of certificate.certManager.enabled and certificate.existingSecret" }}
{{- end }}
{{- ternary "machineid-cert-manager" .existingSecret .certManager.enabled }}
{{- end }}
{{- end }}

{{/* A value for a container's env, where Kubernetes would otherwise expand $(NAME). */}}
{{- define "machineid.literal" -}}
{{ . | replace "$" "$$" | quote }}
{{- end }}
