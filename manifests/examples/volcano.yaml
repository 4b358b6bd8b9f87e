# A namespace whose jobs queue on Volcano.
apiVersion: v1
kind: Namespace
metadata:
  name: team-volcano
  labels: {batchgate.io/backend: volcano, batchgate.io/queue: batch}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: batch}
spec:
  # Keep the sum of all queues' capabilities within the cluster.
  capability: {cpu: 32, memory: 128Gi}
