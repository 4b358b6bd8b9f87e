apiVersion: sparkoperator.k8s.io/v1beta2
kind: SparkApplication
metadata:
  name: etl
  namespace: team-a
spec:
  type: Python
  mode: cluster
  sparkVersion: 4.0.1
  image: example/etl:1
  mainApplicationFile: local:///jobs/etl.py
  driver:
    cores: 1
    memory: 2g
  executor:
    instances: 4
    cores: 2
    memory: 8g
