# The kubelet fills in these variables from the size at which it starts the container.
apiVersion: v1
kind: Pod
spec:
  containers:
    - name: spark-kubernetes-driver
      env:
        - {name: CPU_MILLI, valueFrom: {resourceFieldRef: {resource: requests.cpu, divisor: 1m}}}
        - {name: MEMORY_MIB, valueFrom: {resourceFieldRef: {resource: limits.memory, divisor: 1Mi}}}
