# It holds the placeholders, and stays empty until a namespace has the label batchgate.io/room=hold.
apiVersion: v1
kind: Namespace
metadata:
  name: batchgate-room
  labels: {pod-security.kubernetes.io/enforce: restricted, istio-injection: disabled}
---
# -10 is the lowest priority for which Cluster Autoscaler adds a node.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: batchgate-node-request}
value: -10
preemptionPolicy: Never
description: For a placeholder that only asks an autoscaler for a node, and gives way to any other pod.
