apiVersion: machineid.dev/v1alpha1
kind: MachineIdNamespace
metadata:
  name: gunicorn
spec:
  machineBits: 10
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: gunicorn
spec:
  replicas: 3
  selector:
    matchLabels:
      app: gunicorn
  template:
    metadata:
      labels:
        app: gunicorn
        machineid.dev/namespace: gunicorn
      annotations:
        machineid.dev/count: "4" # one for each worker
    spec:
      containers:
        - name: app
          image: ${IMAGE} # built from the Dockerfile beside this file
