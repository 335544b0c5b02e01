apiVersion: machineid.dev/v1alpha1
kind: MachineIdNamespace
metadata:
  name: hello
spec:
  machineBits: 10
