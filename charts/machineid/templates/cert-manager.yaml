{{- if .Values.certificate.certManager.enabled }}
{{- $issuer := .Values.certificate.certManager.issuerRef }}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {{- include "machineid.metadata" . | nindent 2 }}
spec:
  secretName: {{ include "machineid.suppliedSecret" . }}
  commonName: machineid
  dnsNames: [machineid.{{ .Release.Namespace }}.svc]
  duration: {{ .Values.certificate.lifetime }}
  usages: [digital signature, server auth]
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Always}
  issuerRef: {{- $issuer | default (dict "kind" "Issuer" "name" "machineid") | toYaml | nindent 4 }}
{{- if not $issuer }}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {{- include "machineid.metadata" . | nindent 2 }}
spec:
  selfSigned: {}
{{- end }}
{{- end }}
