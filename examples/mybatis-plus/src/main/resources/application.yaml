mybatis-plus:
  global-config:
    sequence: # ignored unless both are set
      worker-id: ${WORKER_ID}
      datacenter-id: ${DATACENTER_ID}
