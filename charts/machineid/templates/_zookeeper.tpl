{{/* "true" if the chart runs ZooKeeper, or nothing. */}}
{{- define "machineid.bundled" -}}
{{ if (.Values.zookeeper.bundled).enabled }}true{{ end }}
{{- end }}

{{/* Not the operator's name, by which commands and the Service find its pods. */}}
{{- define "machineid.zookeeper.selector" -}}
app.kubernetes.io/name: machineid-zookeeper
{{- end }}

{{- define "machineid.zookeeper.connect" -}}
{{- if include "machineid.bundled" . }}
{{- range $ordinal := until (int .Values.zookeeper.bundled.replicas) }}
{{- if $ordinal }},{{ end }}machineid-zookeeper-{{ $ordinal }}.machineid-zookeeper.{{ $.Release.Namespace }}.svc:2181
{{- end }}
{{- else }}
{{- trim .Values.zookeeper.connect }}
{{- end }}
{{- end }}

{{/* The ports in the given connect string, as a JSON list. */}}
{{- define "machineid.zookeeper.ports" -}}
{{- $ports := list }}
{{- range regexFindAll `[^\s,"']+` (splitList "/" . | first) -1 }}
{{- $hasPort := regexMatch `^([^:]+|\[.*\]):[0-9]+$` . }}
{{- $ports = append $ports (ternary (splitList ":" . | last) "2181" $hasPort | atoi) }}
{{- end }}
{{- uniq $ports | toJson }}
{{- end }}

{{/* The source of a volume with the files username and password, or nothing. */}}
{{- define "machineid.login" -}}
{{- if .Values.zookeeper.auth.secret -}}
secretName: {{ quote .Values.zookeeper.auth.secret }}
items: [{key: username, path: username}, {key: password, path: password}]
{{- else if include "machineid.bundled" . -}}
secretName: machineid-zookeeper
items: [{key: username, path: username}, {key: token, path: password}]
{{- end }}
{{- end }}
