{{- if include "machineid.bundled" . }}
{{- $bundled := .Values.zookeeper.bundled }}
{{- $selector := include "machineid.zookeeper.selector" . | fromYaml }}
{{- $labels := merge (dict) $selector (include "machineid.labels" . | fromYaml) }}
{{- $metadata := dict "name" "machineid-zookeeper" "namespace" .Release.Namespace "labels" $labels }}
{{- $script := include (print .Template.BasePath "/_zookeeper.sh.tpl") . }}
{{- /* The size is in the claims' name, so that ensembles of two sizes never share a volume. */}}
{{- $volume := printf "data-of-%d" (int $bundled.replicas) }}
apiVersion: v1
kind: ServiceAccount
metadata: {{- toYaml $metadata | nindent 2 }}
automountServiceAccountToken: false
{{- if not .Values.zookeeper.auth.secret }}
---
# Kubernetes fills in a token, which serves as the password. So no render holds a secret or differs from
# the last. The account has no role.
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata:
  {{- toYaml $metadata | nindent 2 }}
  annotations: {kubernetes.io/service-account.name: machineid-zookeeper}
data:
  username: {{ b64enc "machineid" }}
{{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- toYaml $metadata | nindent 2 }}
data:
  zookeeper.sh: | {{- trim $script | nindent 4 }}
---
apiVersion: v1
kind: Service
metadata: {{- toYaml $metadata | nindent 2 }}
spec:
  clusterIP: None
  # The servers must find each other to become ready.
  publishNotReadyAddresses: true
  selector: {{- toYaml $selector | nindent 4 }}
  ports:
    - {name: tcp-client, port: 2181}
    - {name: tcp-quorum, port: 2888}
    - {name: tcp-election, port: 3888}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- toYaml $metadata | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- toYaml $selector | nindent 6 }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- toYaml $metadata | nindent 2 }}
spec:
  replicas: {{ $bundled.replicas }}
  serviceName: machineid-zookeeper
  # No server is ready without another.
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- toYaml $selector | nindent 6 }}
  template:
    metadata:
      {{- /* Without the operator's version, which would restart the servers at every upgrade. */}}
      labels: {{- merge (dict) $selector $bundled.podLabels (omit $labels "app.kubernetes.io/version") | toYaml | nindent 8 }}
      annotations: {{- merge (dict "checksum/script" (sha256sum $script)) $bundled.podAnnotations | toYaml | nindent 8 }}
    spec:
      serviceAccountName: machineid-zookeeper
      automountServiceAccountToken: false
      enableServiceLinks: false
      priorityClassName: {{ .Values.priorityClassName | default "machineid" | quote }}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
        {{- with $bundled.user }}
        runAsUser: {{ int64 . }}
        runAsGroup: {{ int64 . }}
        fsGroup: {{ int64 . }}
        {{- end }}
      {{- include "machineid.placement" (dict "values" $bundled "selector" $selector) | nindent 6 }}
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets: {{- toYaml . | nindent 8 }}
      {{- end }}
      containers:
        - name: zookeeper
          image: {{ include "machineid.image" $bundled.image }}
          imagePullPolicy: {{ $bundled.image.pullPolicy }}
          command: [bash, /etc/zookeeper/script/zookeeper.sh, start]
          env:
            - {name: SERVERS, value: {{ quote $bundled.replicas }}}
            - {name: SERVICE, value: machineid-zookeeper.{{ .Release.Namespace }}.svc}
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
          ports:
            - {name: client, containerPort: 2181}
            - {name: quorum, containerPort: 2888}
            - {name: election, containerPort: 3888}
          readinessProbe:
            exec: {command: [bash, /etc/zookeeper/script/zookeeper.sh, ready]}
            periodSeconds: 3
            timeoutSeconds: 5
          livenessProbe:
            exec: {command: [bash, /etc/zookeeper/script/zookeeper.sh, live]}
            failureThreshold: 9
            timeoutSeconds: 5
          resources: {{- toYaml $bundled.resources | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: {{ $volume }}, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
            - {name: script, mountPath: /etc/zookeeper/script, readOnly: true}
            - {name: login, mountPath: /etc/zookeeper/login, readOnly: true}
      volumes:
        - {name: tmp, emptyDir: {medium: Memory, sizeLimit: 16Mi}}
        - {name: script, configMap: {name: machineid-zookeeper}}
        - name: login
          secret: {{- include "machineid.login" . | nindent 12 }}
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata:
        name: {{ $volume }}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $bundled.storage.className }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ quote $bundled.storage.size }}}
{{- end }}
