{{- /* A template, because Helm never upgrades what is in a chart's crds folder. */}}
{{- $crd := .Files.Get "files/crd.yaml" | fromYaml }}
{{- $_ := set $crd.metadata "labels" (include "machineid.labels" . | fromYaml) }}
{{- $_ := set $crd.metadata "annotations" (dict "helm.sh/resource-policy" "keep" "argocd.argoproj.io/sync-options" "Prune=false,Delete=false") }}
{{- toYaml $crd }}
