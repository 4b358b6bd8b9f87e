# The webhook reads from the API server while the request that it reviews holds a seat there. In one priority level with
# that request, as all service accounts are by default, the two could wait for each other until one timed out.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata: {name: batchgate-webhook}
spec:
  type: Limited
  limited:
    nominalConcurrencyShares: 20
    lendablePercent: 0
    limitResponse:
      type: Queue
      queuing: {queues: 16, handSize: 4, queueLengthLimit: 100}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata: {name: batchgate-webhook}
spec:
  # Before Kubernetes' own schema for service accounts, which has 9000.
  matchingPrecedence: 8000
  priorityLevelConfiguration: {name: batchgate-webhook}
  distinguisherMethod: {type: ByNamespace}
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: {name: batchgate-webhook, namespace: {{ .Release.Namespace | quote }}}
      resourceRules:
        - {verbs: ["*"], apiGroups: ["*"], resources: ["*"], namespaces: ["*"], clusterScope: true}
      nonResourceRules:
        - {verbs: [get], nonResourceURLs: ["*"]}
