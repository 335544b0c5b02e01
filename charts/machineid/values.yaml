image:
  # Where you pushed the image that the Dockerfile builds.
  repository: machineid
  # Defaults to the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Every replica serves the webhook; one of them leases ids.
replicaCount: 2

zookeeper:
  # Required: host:port,...[/chroot]
  connect: ""
  sessionTimeout: 10s
  tls:
    # Either Secret implies it.
    enabled: false
    # A Secret with ca.crt, in place of the system's authorities.
    caSecret: ""
    # A Secret with tls.crt and tls.key, for mutual TLS.
    clientSecret: ""
  auth:
    # A Secret with username and password.
    secret: ""
    # digest or sasl
    scheme: digest
  # scheme:id:perms entries for new znodes. With credentials, the default admits only those credentials.
  acl: []

# The webhook's certificate. By default the operator issues and renews it.
certificate:
  lifetime: 2160h
  certManager:
    enabled: false
    # Defaults to a self-signed Issuer that the chart creates.
    issuerRef: {}
  # A TLS Secret that you keep, for the name machineid.<namespace>.svc.
  existingSecret: ""

admissionPolicies:
  # They keep users from editing or copying a pod's id, even while the operator is down.
  enabled: true
  # User names of schedulers that copy a pod's annotations into its binding.
  trustedSchedulers: []

monitoring:
  # These two need the Prometheus operator's CRDs.
  serviceMonitor: false
  alerts: false
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard: false
  # Labels by which your Prometheus and Grafana pick these up.
  labels: {}

log:
  # text or json
  format: text
  level: info

# Enough for 10,000 labelled pods, and for 25 new ones a second.
resources:
  requests: {cpu: 50m, memory: 80Mi}
  limits: {memory: 512Mi}

# Defaults to a class that the chart creates, just below the system's.
priorityClassName: ""
nodeSelector: {}
tolerations: []
podAnnotations: {}
