# Values for the chart. With install.yaml, put what is under `config` into ConfigMap batchgate-config.
config:
  version: 1
  queues:
    batch:
      capacity: {cpu: 32, memory: 128Gi}
