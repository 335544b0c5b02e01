apiVersion: machineid.dev/v1alpha1
kind: MachineIdNamespace
metadata:
  name: spring-cosid
spec:
  machineBits: 10
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: spring-cosid
spec:
  replicas: 3
  selector:
    matchLabels:
      app: spring-cosid
  template:
    metadata:
      labels:
        app: spring-cosid
        machineid.dev/namespace: spring-cosid
    spec:
      containers:
        - name: app
          image: ${IMAGE} # built from the Dockerfile beside this file
