{{- $zookeeper := .Values.zookeeper }}
{{- $secrets := dict "ca" $zookeeper.tls.caSecret "client" $zookeeper.tls.clientSecret "auth" $zookeeper.auth.secret }}
{{- $keys := dict "ca" (list "ca.crt") "client" (list "tls.crt" "tls.key") "auth" (list "username" "password") }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "machineid.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicaCount }}
  # An old replica goes only when the Service has had time to route to a new one.
  minReadySeconds: 2
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {{- include "machineid.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "machineid.labels" . | nindent 8 }}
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
      topologySpreadConstraints:
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels: {{- include "machineid.selector" $ | nindent 14 }}
        {{- end }}
      {{- range $field := list "imagePullSecrets" "nodeSelector" "tolerations" }}
      {{- with get $.Values $field }}
      {{ $field }}: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      containers:
        - name: machineid
          image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion | toString) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [run]
          # Variables, not flags, so that admin commands in this container share the settings.
          env:
            - name: MACHINEID_POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: MACHINEID_POD_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            - name: MACHINEID_LOG_FORMAT
              value: {{ .Values.log.format }}
            - name: MACHINEID_LOG_LEVEL
              value: {{ .Values.log.level }}
            - name: MACHINEID_ZOOKEEPER
              value: {{ trim $zookeeper.connect | required "set zookeeper.connect to host:port,...[/chroot]" | include "machineid.literal" }}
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
            - {name: MACHINEID_ZOOKEEPER_AUTH, value: {{ $zookeeper.auth.scheme }}}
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
          ports:
            - {name: http, containerPort: 8080}
            - {name: webhook, containerPort: 8443}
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
          {{- if values $secrets | compact }}
          volumeMounts:
            {{- range $volume, $secret := $secrets }}
            {{- if $secret }}
            - {name: {{ $volume }}, mountPath: /etc/machineid/{{ $volume }}, readOnly: true}
            {{- end }}
            {{- end }}
      volumes:
        {{- range $volume, $secret := $secrets }}
        {{- if $secret }}
        - name: {{ $volume }}
          secret:
            secretName: {{ quote $secret }}
            # Only these keys: an authority's Secret may also hold its private key.
            items:
              {{- range get $keys $volume }}
              - {key: {{ . }}, path: {{ . }}}
              {{- end }}
        {{- end }}
        {{- end }}
          {{- end }}
