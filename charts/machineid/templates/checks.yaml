{{- /* What the schema cannot refuse. This renders nothing. */}}
{{- $zookeeper := .Values.zookeeper }}
{{- $bundled := include "machineid.bundled" . }}

{{- /* With a default, a forgotten address would give one cluster of a shared pool a ZooKeeper of its own. */}}
{{- if eq (empty $bundled) (empty (trim $zookeeper.connect)) }}
{{- fail "set exactly one of zookeeper.bundled.enabled=true, for an ensemble in this cluster, and zookeeper.connect=host:port,...[/chroot], for one of yours" }}
{{- end }}

{{- if and $bundled (or $zookeeper.tls.enabled $zookeeper.tls.caSecret $zookeeper.tls.clientSecret) }}
{{- fail "the bundled ZooKeeper has no TLS; leave out zookeeper.tls, or use zookeeper.connect" }}
{{- end }}

{{- if $bundled }}
{{- $claims := dig "spec" "volumeClaimTemplates" list (lookup "apps/v1" "StatefulSet" .Release.Namespace "machineid-zookeeper") }}
{{- range $claims }}
{{- $running := trimPrefix "data-of-" .metadata.name }}
{{- if ne $running (toString $zookeeper.bundled.replicas) }}
{{- fail (printf "zookeeper.bundled.replicas is %s in the running ensemble, and cannot change in place; keep it, or see \"Changing the ensemble\" in docs/zookeeper.md" $running) }}
{{- end }}
{{- end }}
{{- end }}

{{- $port := include "machineid.webhookPort" . }}
{{- if and .Values.hostNetwork (eq $port "10250") }}
{{- fail "with hostNetwork, port 10250 is the kubelet's; choose another webhook.port" }}
{{- end }}
{{- if eq $port (include "machineid.httpPort" .) }}
{{- fail "webhook.port and monitoring.port must differ" }}
{{- end }}

{{- $timeout := include "machineid.milliseconds" $zookeeper.sessionTimeout | int64 }}
{{- if or (lt $timeout 100) (gt $timeout 600000) }}
{{- fail "zookeeper.sessionTimeout must be from 100ms to 10m" }}
{{- end }}
{{- $lifetime := include "machineid.milliseconds" .Values.certificate.lifetime | int64 }}
{{- if or (lt $lifetime 20000) (gt $lifetime 315360000000) }}
{{- fail "certificate.lifetime must be from 20s to 87600h" }}
{{- end }}

{{- /* An uninstall removes this binding, so it stands for a running operator. It stops --take-ownership too. */}}
{{- with lookup "rbac.authorization.k8s.io/v1" "ClusterRoleBinding" "" "machineid" }}
{{- $namespace := (first .subjects).namespace }}
{{- $release := dig "metadata" "annotations" "meta.helm.sh/release-name" $.Release.Name . }}
{{- if or (ne $namespace $.Release.Namespace) (ne $release $.Release.Name) }}
{{- fail (printf "machineid is already installed, as %s in namespace %s, and a cluster has one operator; upgrade that one, or uninstall it first (running pods keep their ids)" $release $namespace) }}
{{- end }}
{{- end }}
