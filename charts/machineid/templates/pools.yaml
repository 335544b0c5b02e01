{{- /*
Helm refuses a release that holds a kind which the cluster does not know yet. So while the CRD is missing,
the pools are hooks, marked as the release's own so that its next upgrade takes them over.
Without a cluster, as in helm template, every lookup is empty and the pools are plain objects.
*/}}
{{- $asHooks := and .Values.pools
  (lookup "v1" "Namespace" "" "kube-system")
  (not (lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" "machineidnamespaces.machineid.dev")) }}

{{- /* Helm 3 silently changes nothing in a pool as it takes it over. This ConfigMap lasts until it has. */}}
{{- if and $asHooks (hasPrefix "v3." .Capabilities.HelmVersion.Version) }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: machineid-first-pools
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "machineid.labels" . | nindent 4 }}
data:
  {{- range $name, $spec := .Values.pools }}
  {{ quote $name }}: {{ toJson $spec | quote }}
  {{- end }}
{{- end }}
{{- $first := dig "data" dict (lookup "v1" "ConfigMap" .Release.Namespace "machineid-first-pools") }}

{{- range $name, $spec := .Values.pools }}
{{- if and (hasKey $first $name) (ne (get $first $name) (toJson $spec)) (lookup "machineid.dev/v1alpha1" "MachineIdNamespace" "" $name) }}
{{- fail (printf "Helm 3 cannot change pools.%s in a release's first upgrade; upgrade once with the pool unchanged, as with --reuse-values, and then repeat this upgrade" $name) }}
{{- end }}
---
apiVersion: machineid.dev/v1alpha1
kind: MachineIdNamespace
metadata:
  name: {{ quote $name }}
  labels: {{- include "machineid.labels" $ | nindent 4 }}
  annotations:
    # Running pods depend on a pool, so only a person deletes one.
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    {{- if $asHooks }}
    helm.sh/hook: post-install,post-upgrade
    # The default policy deletes a pool that exists, should a rollback or a retry run the hook again.
    helm.sh/hook-delete-policy: never
    meta.helm.sh/release-name: {{ quote $.Release.Name }}
    meta.helm.sh/release-namespace: {{ quote $.Release.Namespace }}
    {{- end }}
spec: {{- toYaml $spec | nindent 2 }}
{{- end }}
