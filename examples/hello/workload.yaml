apiVersion: apps/v1
kind: Deployment
metadata:
  name: hello
spec:
  replicas: 3
  selector:
    matchLabels:
      app: hello
  template:
    metadata:
      labels:
        app: hello
        machineid.dev/namespace: hello # This label is all that a workload needs.
    spec:
      containers:
        - name: hello
          image: busybox:stable
          command: [sh, -c, 'echo "my machine id is $MACHINE_ID"; trap exit TERM; sleep 2147483647 & wait']
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
