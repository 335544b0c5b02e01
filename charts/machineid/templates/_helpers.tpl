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
{{- $own := list "name" "instance" "version" "managed-by" }}
{{- range $key, $value := .Values.commonLabels }}
{{- if not (and (hasPrefix "app.kubernetes.io/" $key) (has (base $key) $own)) }}
{{ quote $key }}: {{ quote $value }}
{{- end }}
{{- end }}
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

{{/* The reference for the given repository, tag and digest. */}}
{{- define "machineid.image" -}}
{{ list (printf "%s:%s" .repository (toString .tag)) .digest | compact | join "@" | quote }}
{{- end }}

{{/* A private GKE cluster lets its API server reach 10250, but on the host's network that is the kubelet's. */}}
{{- define "machineid.webhookPort" -}}
{{ (.Values.webhook).port | default (ternary 10250 8443 (not .Values.hostNetwork)) }}
{{- end }}

{{- define "machineid.httpPort" -}}
{{ .Values.monitoring.port | default 8080 }}
{{- end }}

{{/* The length of the given duration, such as 1m30s. */}}
{{- define "machineid.milliseconds" -}}
{{- $units := dict "ms" 1 "s" 1000 "m" 60000 "h" 3600000 }}
{{- $sum := 0 }}
{{- range regexFindAll "[0-9]+[a-z]+" (nospace .) -1 }}
{{- $sum = add $sum (mul (regexFind "[0-9]+" . | atoi) (regexFind "[a-z]+" . | get $units)) }}
{{- end }}
{{- $sum }}
{{- end }}

{{/* The fields of a pod's spec that choose its node. Takes values, selector and optionally matchLabelKeys. */}}
{{- define "machineid.placement" -}}
{{- $spread := list }}
{{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
{{- $constraint := dict "topologyKey" . "maxSkew" 1 "whenUnsatisfiable" "ScheduleAnyway" }}
{{- $spread = append $spread (merge $constraint (pick $ "matchLabelKeys")) }}
{{- end -}}
topologySpreadConstraints:
  {{- range .values.topologySpreadConstraints | default $spread }}
  {{- /* A constraint with no selector would count no pod. */}}
  - {{ set (deepCopy .) "labelSelector" (.labelSelector | default (dict "matchLabels" $.selector)) | toJson }}
  {{- end }}
{{- range $field, $value := pick .values "affinity" "nodeSelector" "tolerations" }}
{{- with $value }}
{{ $field }}: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
{{- end }}
