apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: machineidnamespaces.machineid.dev
spec:
  group: machineid.dev
  names:
    kind: MachineIdNamespace
    plural: machineidnamespaces
    shortNames:
    - midns
    - idpool
    singular: machineidnamespace
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.capacity
      name: Capacity
      priority: 0
      type: integer
    - jsonPath: .status.leased
      name: Leased
      priority: 0
      type: integer
    - jsonPath: .status.quarantined
      name: Quarantined
      priority: 1
      type: integer
    - jsonPath: .status.external
      name: External
      priority: 1
      type: integer
    - jsonPath: .status.available
      name: Available
      priority: 0
      type: integer
    - jsonPath: .status.spare
      name: Spare
      priority: 1
      type: integer
    - jsonPath: .status.waiting
      name: Waiting
      priority: 0
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      priority: 0
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      priority: 0
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A pool of machine ids.
        properties:
          spec:
            default: {}
            description: A pool of machine ids.
            properties:
              cosidNamespace:
                description: The namespace in ZooKeeper. Defaults to the pool's name.
                maxLength: 253
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: 'must be one znode''s name: letters, digits and _{}.:@-, starting with a letter, a digit, _ or {'
                  rule: self.matches('^[A-Za-z0-9_{][A-Za-z0-9_{}.:@-]*$')
              env:
                description: Variables besides MACHINE_ID.
                items:
                  description: An environment variable that holds the id or a slice of it.
                  properties:
                    bits:
                      description: The slice. Defaults to the whole id.
                      nullable: true
                      properties:
                        offset:
                          description: The position of the lowest bit, from 0.
                          format: int32
                          maximum: 30
                          minimum: 0
                          type: integer
                        width:
                          description: How many bits.
                          format: int32
                          maximum: 31
                          minimum: 1
                          type: integer
                      required:
                      - offset
                      - width
                      type: object
                    name:
                      description: The variable's name.
                      maxLength: 253
                      type: string
                      x-kubernetes-validations:
                      - message: must be letters, digits and _.-, starting with a letter or _
                        rule: self.matches('^[A-Za-z_][A-Za-z0-9_.-]*$')
                      - message: 'must not be one of MACHINE_ID, MACHINE_IDS, MACHINE_ID_NOT_BEFORE: every pod gets those'
                        rule: '!(self in ["MACHINE_ID", "MACHINE_IDS", "MACHINE_ID_NOT_BEFORE"])'
                  required:
                  - name
                  type: object
                maxItems: 32
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              expireAfter:
                default: 5m
                description: How long an unrenewed CosId lease is left alone.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a duration from 5s to 168h, in the units ms, s, m and h, such as 90s or 2m30s
                  rule: self.matches('^ *([0-9]{1,8}([.][0-9]{1,2})? *(ms|s|m|h) *)+$') && duration(self.replace(' ', '')) >= duration('5s') && duration(self.replace(' ', '')) <= duration('168h')
              machineBits:
                default: 10
                description: The width of an id. It may grow, never shrink.
                format: int32
                maximum: 31
                minimum: 1
                type: integer
                x-kubernetes-validations:
                - message: may grow, but never shrink
                  rule: self >= oldSelf
              namespaceLimit:
                description: The most ids that one Kubernetes namespace may hold. Defaults to no limit.
                format: int32
                maximum: 2147483647
                minimum: 1
                nullable: true
                type: integer
              namespaceSelector:
                description: The Kubernetes namespaces that may draw from the pool. Defaults to all.
                nullable: true
                properties:
                  matchExpressions:
                    description: matchExpressions is a list of label selector requirements. The requirements are ANDed.
                    items:
                      description: A label selector requirement is a selector that contains values, a key, and an operator that relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies to.
                          type: string
                        operator:
                          description: operator represents a key's relationship to a set of values. Valid operators are In, NotIn, Exists and DoesNotExist.
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          description: values is an array of string values. If the operator is In or NotIn, the values array must be non-empty. If the operator is Exists or DoesNotExist, the values array must be empty. This array is replaced during a strategic merge patch.
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                      x-kubernetes-validations:
                      - message: In and NotIn need values; Exists and DoesNotExist take none
                        rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)
                    maxItems: 64
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels map is equivalent to an element of matchExpressions, whose key field is "key", the operator is "In", and the values array contains only "value". The requirements are ANDed.
                    type: object
                type: object
              quarantine:
                default: 5m
                description: How long an id rests when its holder's end is unproven.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a duration from 5s to 168h, in the units ms, s, m and h, such as 90s or 2m30s
                  rule: self.matches('^ *([0-9]{1,8}([.][0-9]{1,2})? *(ms|s|m|h) *)+$') && duration(self.replace(' ', '')) >= duration('5s') && duration(self.replace(' ', '')) <= duration('168h')
              reclaimExpired:
                default: false
                description: Whether a pod may take the id of a CosId client that has not renewed it for expireAfter.
                type: boolean
              reserved:
                description: Ids kept for hand-configured machines.
                items:
                  description: The ids from one to another, both included.
                  properties:
                    from:
                      description: The first id.
                      format: int32
                      maximum: 2147483647
                      minimum: 0
                      type: integer
                    to:
                      description: The last id.
                      format: int32
                      maximum: 2147483647
                      minimum: 0
                      type: integer
                  required:
                  - from
                  - to
                  type: object
                  x-kubernetes-validations:
                  - message: from must not be above to
                    rule: self.from <= self.to
                maxItems: 128
                type: array
                x-kubernetes-validations:
                - message: ranges must not overlap
                  rule: self.all(a, a.from > a.to || self.exists_one(b, a.from <= b.to && b.from <= a.to))
                - message: must hold at most 65536 ids in all
                  rule: self.map(r, r.to - r.from + 1).sum() <= 65536
              reuseDelay:
                default: 5s
                description: The pause between one holder's end and the next one's start.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a duration from 0s to 1h, in the units ms, s, m and h, such as 90s or 2m30s
                  rule: self.matches('^ *([0-9]{1,8}([.][0-9]{1,2})? *(ms|s|m|h) *)+$') && duration(self.replace(' ', '')) >= duration('0s') && duration(self.replace(' ', '')) <= duration('1h')
              skipContainers:
                default:
                - istio-proxy
                - istio-init
                - istio-validation
                - linkerd-proxy
                - linkerd-init
                - consul-dataplane
                - kuma-sidecar
                - envoy
                - daprd
                - vault-agent
                - vault-agent-init
                - cloud-sql-proxy
                - otc-container
                - fluent-bit
                description: Containers that get no id. The default lists the common proxies and agents.
                items:
                  maxLength: 63
                  type: string
                maxItems: 256
                type: array
              spare:
                description: Ids kept at hand for an outage of ZooKeeper. Defaults to a sixteenth of the pool, and at most 64.
                format: int32
                maximum: 1024
                minimum: 0
                nullable: true
                type: integer
            type: object
            x-kubernetes-validations:
            - fieldPath: .reserved
              message: must lie inside the pool, whose highest id is 2^machineBits - 1
              rule: '!has(self.reserved) || self.machineBits < 1 || self.machineBits > 31 || self.reserved.all(r, r.to < [1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096, 8192, 16384, 32768, 65536, 131072, 262144, 524288, 1048576, 2097152, 4194304, 8388608, 16777216, 33554432, 67108864, 134217728, 268435456, 536870912, 1073741824, 2147483648][self.machineBits])'
            - fieldPath: .env
              message: 'a slice leaves the id''s bits: offset + width must be at most machineBits'
              rule: '!has(self.env) || self.env.all(v, !has(v.bits) || v.bits.offset + v.bits.width <= self.machineBits)'
            - fieldPath: .env
              message: the slices must cover all of machineBits, or two ids would look the same to the application
              rule: '!has(self.env) || !self.env.exists(v, has(v.bits)) || self.env.exists(v, has(v.bits) && v.bits.offset == 0) && self.env.all(v, !has(v.bits) || v.bits.offset + v.bits.width >= self.machineBits || self.env.exists(w, has(w.bits) && w.bits.offset <= v.bits.offset + v.bits.width && v.bits.offset + v.bits.width < w.bits.offset + w.bits.width))'
          status:
            description: The state of a pool.
            nullable: true
            properties:
              available:
                default: 0
                description: Ids that can be handed out. With leased, quarantined and external, they add up to the capacity.
                format: int64
                type: integer
              capacity:
                default: 0
                description: How many ids the pool has.
                format: int64
                type: integer
              conditions:
                default: []
                description: Ready, Exhausted, Consistent and Agreed.
                items:
                  description: Condition contains details for one aspect of the current state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition transitioned from one status to another. This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation that the condition was set based upon. For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date with respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating the reason for the condition's last transition. Producers of specific condition types may define expected values and meanings for this field, and whether the values are considered a guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              external:
                default: 0
                description: Ids of other clusters and CosId clients, and reserved ids.
                format: int64
                type: integer
              leased:
                default: 0
                description: Ids of this cluster's pods, with those that rest or are kept for a StatefulSet.
                format: int64
                type: integer
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                nullable: true
                type: integer
              quarantined:
                default: 0
                description: Ids held back because the end of their last holder is unproven, or their history is lost.
                format: int64
                type: integer
              quarantinedIds:
                default: []
                description: The 20 ids that have been in quarantine longest.
                items:
                  description: An id in quarantine.
                  properties:
                    id:
                      description: The id.
                      format: int64
                      type: integer
                    pod:
                      description: Its last holder, as namespace/name.
                      type: string
                    waitsFor:
                      description: What has to happen before it is released.
                      type: string
                  required:
                  - id
                  - pod
                  - waitsFor
                  type: object
                type: array
              spare:
                default: 0
                description: Those of the available ids that this cluster can hand out without ZooKeeper.
                format: int64
                type: integer
              spares:
                description: This cluster's spare ids, and the pods that have taken some.
                nullable: true
                properties:
                  free:
                    default: []
                    description: The ids that no pod has taken.
                    items:
                      format: int64
                      type: integer
                    type: array
                  issuedFor:
                    default: ''
                    description: The cluster's UID, the pool's UID, and the token in the Lease machineid-spares. With others, it is void.
                    type: string
                  keeper:
                    default: ''
                    description: Stands for the active replica that keeps the list.
                    type: string
                  revision:
                    default: 0
                    description: How often the list has changed.
                    format: int64
                    type: integer
                  storeId:
                    default: ''
                    description: The witness's store id, under which ZooKeeper has the ids on record.
                    type: string
                  taken:
                    default: []
                    description: The ids that pods have taken, until ZooKeeper has them as those pods'.
                    items:
                      description: A pod's hold on an id, kept where ZooKeeper cannot lose it.
                      properties:
                        graceSeconds:
                          default: 0
                          description: The pod's grace period.
                          format: int64
                          type: integer
                        id:
                          default: 0
                          description: The id.
                          format: int64
                          type: integer
                        namespace:
                          default: ''
                          description: The pod's namespace.
                          type: string
                        node:
                          description: The pod's node, if it is known.
                          nullable: true
                          type: string
                        pod:
                          default: ''
                          description: The pod's name.
                          type: string
                        since:
                          description: Since when the id is the pod's, in epoch milliseconds.
                          format: int64
                          nullable: true
                          type: integer
                        uid:
                          default: ''
                          description: The pod's UID.
                          type: string
                      type: object
                    type: array
                type: object
              waiting:
                default: 0
                description: Pods that wait for an id.
                format: int64
                type: integer
              witness:
                description: What ZooKeeper must still know. If it does not, it has lost history.
                nullable: true
                properties:
                  details:
                    description: What release 0.1.0 does not write.
                    nullable: true
                    properties:
                      address:
                        default: ''
                        description: The ZooKeeper that the operator used.
                        type: string
                      atRisk:
                        description: What keeps a dead node or a slow pod from holding up a whole recovery.
                        nullable: true
                        properties:
                          graceSeconds:
                            default: 0
                            description: The longest grace period of the other pods.
                            format: int64
                            type: integer
                          leases:
                            default: []
                            description: Their leases; at most 64.
                            items:
                              description: A pod's hold on an id, kept where ZooKeeper cannot lose it.
                              properties:
                                graceSeconds:
                                  default: 0
                                  description: The pod's grace period.
                                  format: int64
                                  type: integer
                                id:
                                  default: 0
                                  description: The id.
                                  format: int64
                                  type: integer
                                namespace:
                                  default: ''
                                  description: The pod's namespace.
                                  type: string
                                node:
                                  description: The pod's node, if it is known.
                                  nullable: true
                                  type: string
                                pod:
                                  default: ''
                                  description: The pod's name.
                                  type: string
                                since:
                                  description: Since when the id is the pod's, in epoch milliseconds.
                                  format: int64
                                  nullable: true
                                  type: integer
                                uid:
                                  default: ''
                                  description: The pod's UID.
                                  type: string
                              type: object
                            type: array
                          nodeAliveAt:
                            default: 0
                            description: Every other pod's node was alive at this time or later, in epoch milliseconds.
                            format: int64
                            type: integer
                        type: object
                      previous:
                        description: The ZooKeeper that it used before, in case the change is rolled back.
                        nullable: true
                        properties:
                          address:
                            default: ''
                            description: Its connect string.
                            type: string
                          sequence:
                            default: 0
                            description: How often that znode had been written.
                            format: int64
                            type: integer
                          storeId:
                            default: ''
                            description: The random id in this cluster's znode there.
                            type: string
                          unusedElsewhereUntil:
                            default: 0
                            description: No id was handed out from another ZooKeeper before this time, in epoch milliseconds.
                            format: int64
                            type: integer
                        type: object
                      sequence:
                        default: 0
                        description: How often this cluster's znode has been written. Unlike a zxid, it goes back with the data.
                        format: int64
                        type: integer
                      zxid:
                        default: ''
                        description: The witness's zxid. If the two differ, release 0.1.0 has written since, and these details are outdated.
                        type: string
                    type: object
                  graceSeconds:
                    description: The longest grace period of the pool's pods.
                    format: int64
                    type: integer
                  issued:
                    description: How many ids had ever been handed out.
                    format: int64
                    type: integer
                  storeId:
                    description: The random id in this cluster's znode.
                    type: string
                  zxid:
                    description: 'The last write to that znode, in hexadecimal: JSON tools round large numbers.'
                    type: string
                required:
                - graceSeconds
                - issued
                - storeId
                - zxid
                type: object
            type: object
        title: MachineIdNamespace
        type: object
        x-kubernetes-validations:
        - message: metadata.name must have at most 63 characters, because pods name the pool in a label
          rule: size(self.metadata.name) <= 63
        - fieldPath: .spec.cosidNamespace
          message: is immutable, also where it defaults to the pool's name; create another pool
          rule: '(has(self.spec.cosidNamespace) ? self.spec.cosidNamespace : self.metadata.name) == (has(oldSelf.spec.cosidNamespace) ? oldSelf.spec.cosidNamespace : oldSelf.metadata.name)'
        - fieldPath: .spec.cosidNamespace
          message: 'must not be slot, or default to it: CosId 5 keeps its leases in /cosid/slot'
          rule: '(has(self.spec.cosidNamespace) ? self.spec.cosidNamespace : self.metadata.name) != ''slot'''
        - fieldPath: .spec.env
          message: while pods use the pool, a variable must keep its bits, or an old and a new pod could give the application the same values; only the top slice may grow. Add variables with new names, or stop all the pool's pods first
          rule: '!has(oldSelf.spec.env) || oldSelf.?status.?leased.orValue(0) == 0 && oldSelf.?status.?quarantined.orValue(0) == 0 && oldSelf.?status.?waiting.orValue(0) == 0 || oldSelf.spec.env.all(was, has(was.bits) ? has(self.spec.env) && self.spec.env.exists(now, now.name == was.name && has(now.bits) && now.bits.offset == was.bits.offset && (now.bits.width == was.bits.width || now.bits.width > was.bits.width && was.bits.offset + was.bits.width == oldSelf.spec.machineBits)) : !has(self.spec.env) || !self.spec.env.exists(now, now.name == was.name && has(now.bits)))'
    served: true
    storage: true
    subresources:
      status: {}
