# A namespace whose jobs wait in the built-in queue that builtin-values.yaml defines.
apiVersion: v1
kind: Namespace
metadata:
  name: team-builtin
  labels: {batchgate.io/backend: builtin, batchgate.io/queue: batch}
