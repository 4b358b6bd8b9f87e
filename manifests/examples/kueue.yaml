# A namespace whose jobs queue on Kueue.
apiVersion: v1
kind: Namespace
metadata:
  name: team-kueue
  labels: {batchgate.io/backend: kueue}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata: {name: any-node}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: batch}
spec:
  namespaceSelector: {}
  resourceGroups:
    # A job that asks for a resource which is not covered here never starts.
    - coveredResources: [cpu, memory]
      flavors:
        - name: any-node
          resources:
            - {name: cpu, nominalQuota: 32}
            - {name: memory, nominalQuota: 128Gi}
---
# Do not name it `default`: Kueue would then claim every pod in the namespace itself.
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata: {name: batchgate, namespace: team-kueue}
spec: {clusterQueue: batch}
