apiVersion: machineid.dev/v1alpha1
kind: MachineIdNamespace
metadata:
  name: go-snowflake
spec:
  machineBits: 10
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: go-snowflake
spec:
  replicas: 3
  selector:
    matchLabels:
      app: go-snowflake
  template:
    metadata:
      labels:
        app: go-snowflake
        machineid.dev/namespace: go-snowflake
    spec:
      containers:
        - name: app
          image: ${IMAGE} # built from the Dockerfile beside this file
