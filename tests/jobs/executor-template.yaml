apiVersion: v1
kind: Pod
spec:
  containers:
    - name: spark
    - name: log-shipper
      image: shipper
      resources:
        limits: {cpu: 250m, memory: 64Mi}
