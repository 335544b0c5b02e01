{{- /*
Helm refuses a release that holds a kind which the cluster does not know yet. So while the CRD is missing,
the pools are hooks, marked as the release's own so that its next upgrade takes them over.
Without a cluster, as in helm template, every lookup is empty and the pools are plain objects.
*/}}
{{- $asHooks := and .Values.pools
  (lookup "v1" "Namespace" "" "kube-system")
  (not (lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" "machineidnamespaces.machineid.dev")) }}
{{- range $name, $spec := .Values.pools }}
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
spec: {{- toYaml ($spec | default dict) | nindent 2 }}
{{- end }}
