{{- $zookeeper := .Values.zookeeper }}
{{- $selector := include "machineid.selector" . | fromYaml }}
{{- /* Only these keys: an authority's Secret may also hold its private key. */}}
{{- $secrets := dict }}
{{- with $zookeeper.tls.caSecret }}
{{- $_ := set $secrets "ca" (dict "secretName" . "items" (list (dict "key" "ca.crt" "path" "ca.crt"))) }}
{{- end }}
{{- with $zookeeper.tls.clientSecret }}
{{- $items := list (dict "key" "tls.crt" "path" "tls.crt") (dict "key" "tls.key" "path" "tls.key") }}
{{- $_ := set $secrets "client" (dict "secretName" . "items" $items) }}
{{- end }}
{{- with include "machineid.login" . }}
{{- $_ := set $secrets "auth" (fromYaml .) }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "machineid.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicaCount }}
  # An old replica goes only when the Service has had time to route to a new one.
  minReadySeconds: 2
  strategy:
    {{- if .Values.hostNetwork }}
    # A new replica may need the ports of an old one's node.
    rollingUpdate: {maxSurge: 1, maxUnavailable: 1}
    {{- else }}
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
    {{- end }}
  selector:
    matchLabels: {{- include "machineid.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (dict) $selector (.Values.podLabels | default dict) (include "machineid.labels" . | fromYaml) | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: machineid
      priorityClassName: {{ .Values.priorityClassName | default "machineid" | quote }}
      # The Service's variables would share the prefix MACHINEID_ with the settings.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      {{- include "machineid.placement" (dict "values" .Values.AsMap "selector" $selector "matchLabelKeys" (list "pod-template-hash")) | nindent 6 }}
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets: {{- toYaml . | nindent 8 }}
      {{- end }}
      containers:
        - name: machineid
          image: {{ include "machineid.image" (merge (dict "tag" (.Values.image.tag | default .Chart.AppVersion)) .Values.image) }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [run]
          # Variables, not flags, so that admin commands in this container share the settings.
          env:
            - name: MACHINEID_POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: MACHINEID_POD_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            - {name: MACHINEID_WEBHOOK_ADDRESS, value: "[::]:{{ include "machineid.webhookPort" . }}"}
            - {name: MACHINEID_HTTP_ADDRESS, value: "[::]:{{ include "machineid.httpPort" . }}"}
            - name: MACHINEID_LOG_FORMAT
              value: {{ .Values.log.format }}
            - name: MACHINEID_LOG_LEVEL
              value: {{ .Values.log.level }}
            - name: MACHINEID_ZOOKEEPER
              value: {{ include "machineid.zookeeper.connect" . | include "machineid.literal" }}
            - name: MACHINEID_SESSION_TIMEOUT
              value: {{ $zookeeper.sessionTimeout | quote }}
            {{- if $zookeeper.tls.enabled }}
            - {name: MACHINEID_ZOOKEEPER_TLS, value: "true"}
            {{- end }}
            {{- if $secrets.ca }}
            - {name: MACHINEID_ZOOKEEPER_CA_FILE, value: /etc/machineid/ca/ca.crt}
            {{- end }}
            {{- if $secrets.client }}
            - {name: MACHINEID_ZOOKEEPER_CERT_FILE, value: /etc/machineid/client/tls.crt}
            - {name: MACHINEID_ZOOKEEPER_KEY_FILE, value: /etc/machineid/client/tls.key}
            {{- end }}
            {{- if $secrets.auth }}
            - {name: MACHINEID_ZOOKEEPER_AUTH, value: {{ if include "machineid.bundled" . }}sasl{{ else }}{{ $zookeeper.auth.scheme }}{{ end }}}
            - {name: MACHINEID_ZOOKEEPER_USERNAME_FILE, value: /etc/machineid/auth/username}
            - {name: MACHINEID_ZOOKEEPER_PASSWORD_FILE, value: /etc/machineid/auth/password}
            {{- end }}
            {{- with $zookeeper.acl }}
            - name: MACHINEID_ZOOKEEPER_ACL
              value: {{ join "," . | include "machineid.literal" }}
            {{- end }}
            {{- with include "machineid.suppliedSecret" . }}
            - name: MACHINEID_WEBHOOK_SECRET
              value: {{ quote . }}
            {{- else }}
            - name: MACHINEID_WEBHOOK_CERTIFICATE_LIFETIME
              value: {{ .Values.certificate.lifetime | quote }}
            {{- end }}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: http, containerPort: {{ include "machineid.httpPort" . }}}
            - {name: webhook, containerPort: {{ include "machineid.webhookPort" . }}}
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          resources: {{- toYaml .Values.resources | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
      {{- with $secrets }}
          volumeMounts:
            {{- range $volume, $_ := . }}
            - {name: {{ $volume }}, mountPath: /etc/machineid/{{ $volume }}, readOnly: true}
            {{- end }}
      volumes:
        {{- range $volume, $secret := . }}
        - name: {{ $volume }}
          secret: {{- toYaml $secret | nindent 12 }}
        {{- end }}
      {{- end }}
