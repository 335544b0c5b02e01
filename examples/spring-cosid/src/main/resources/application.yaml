cosid:
  machine:
    enabled: true
    machine-bit: 10 # the pool's machineBits
    distributor:
      type: manual
      manual:
        machine-id: ${MACHINE_ID}
  snowflake:
    enabled: true
