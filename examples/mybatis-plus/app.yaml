apiVersion: machineid.dev/v1alpha1
kind: MachineIdNamespace
metadata:
  name: mybatis-plus
spec:
  machineBits: 10
  env:
    - {name: WORKER_ID, bits: {offset: 0, width: 5}}
    - {name: DATACENTER_ID, bits: {offset: 5, width: 5}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: mybatis-plus
spec:
  replicas: 3
  selector:
    matchLabels:
      app: mybatis-plus
  template:
    metadata:
      labels:
        app: mybatis-plus
        machineid.dev/namespace: mybatis-plus
    spec:
      containers:
        - name: app
          image: ${IMAGE} # built from the Dockerfile beside this file
