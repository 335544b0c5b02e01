# For a parent chart's `condition: machineid.enabled`. This chart does not read it.
enabled: true

image:
  # Where you pushed the image that the Dockerfile builds.
  repository: machineid
  # Defaults to the chart's appVersion.
  tag: ""
  # sha256:..., which wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Every replica serves the webhook; one of them leases ids.
replicaCount: 2

# Pools by name, each with its spec, such as `orders: {machineBits: 10}`. The chart never deletes one.
pools: {}

# Set exactly one of connect and bundled.enabled.
zookeeper:
  # An ensemble of yours: host:port,...[/chroot]
  connect: ""
  # An ensemble in this namespace, for this cluster's operator alone.
  bundled:
    enabled: false
    # 3, or 1 for a trial. Neither this nor storage can change in place.
    replicas: 3
    storage:
      size: 2Gi
      # Defaults to the cluster's default class.
      className: ""
    image:
      repository: docker.io/library/zookeeper
      tag: 3.9.6
      digest: ""
      pullPolicy: IfNotPresent
    # The image's user and group. Set it to null where the platform assigns them, as OpenShift does.
    user: 1000
    # The heap is half of the memory limit.
    resources:
      requests: {cpu: 50m, memory: 256Mi}
      limits: {memory: 512Mi}
    # As for the operator, below.
    nodeSelector: {}
    tolerations: []
    affinity: {}
    topologySpreadConstraints: []
    podLabels: {}
    podAnnotations: {}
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
    # digest or sasl. The bundled ensemble always uses sasl.
    scheme: digest
  # scheme:id:perms entries for new znodes. With credentials, the default admits only those credentials.
  acl: []

webhook:
  # Defaults to 10250, which private GKE clusters let the API server reach, or to 8443 with hostNetwork.
  port: null
# For an API server that cannot reach pods. Each replica then needs a node of its own.
hostNetwork: false

networkPolicy:
  # Allow the traffic that the operator and the bundled ensemble need, and no other.
  enabled: false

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
  # User names of schedulers whose bindings are not checked, and so can change a pod's id. Volcano needs no entry.
  trustedSchedulers: []

flowSchema:
  # Keeps busy service accounts from delaying the operator's requests to the API server.
  enabled: true

monitoring:
  # For metrics and probes.
  port: 8080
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

# Enough for 10,000 labelled pods in 100 pools, and for 25 new ones a second.
resources:
  requests: {cpu: 100m, memory: 80Mi}
  limits: {memory: 512Mi}

# Defaults to a class that the chart creates, just below the system's.
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
# Defaults to spreading over nodes and zones where possible. A constraint with no labelSelector gets the pods' own.
topologySpreadConstraints: []
podLabels: {}
podAnnotations: {}
# Labels for every object and pod.
commonLabels: {}
# More variables for the operator, as in a container's env.
extraEnv: []
