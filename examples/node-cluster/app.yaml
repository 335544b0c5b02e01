apiVersion: machineid.dev/v1alpha1
kind: MachineIdNamespace
metadata:
  name: node-cluster
spec:
  machineBits: 10
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: node-cluster
spec:
  replicas: 3
  selector:
    matchLabels:
      app: node-cluster
  template:
    metadata:
      labels:
        app: node-cluster
        machineid.dev/namespace: node-cluster
      annotations:
        machineid.dev/count: "4" # one for each worker
    spec:
      containers:
        - name: app
          image: ${IMAGE} # built from the Dockerfile beside this file
