# What `status`, `queues` and `ui` read to show every namespace's jobs in their places. It is bound to nobody.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: batchgate-viewer}
rules:
  - apiGroups: [""]
    resources: [pods, events, namespaces]
    verbs: [get, list]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames:
      - batchgate-queues
      - batchgate-admissions
      {{- range until 32 }}
      - batchgate-admissions-{{ add1 . }}
      {{- end }}
    verbs: [get]
  # This names batchgate's own namespace.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    resourceNames: [batchgate]
    verbs: [get]
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [get, list]
  - apiGroups: [sparkoperator.k8s.io]
    resources: [sparkapplications, scheduledsparkapplications, sparkconnects]
    verbs: [get, list]
  - apiGroups: [spark.apache.org]
    resources: [sparkapplications, sparkclusters]
    verbs: [get, list]
  - apiGroups: [ray.io]
    resources: [rayclusters, rayjobs, rayservices, raycronjobs]
    verbs: [get, list]
  - apiGroups: [kueue.x-k8s.io]
    resources: [workloads, localqueues, clusterqueues]
    verbs: [get, list]
  - apiGroups: [scheduling.volcano.sh]
    resources: [podgroups, queues]
    verbs: [get, list]
