# batchgate's namespace, its two accounts, and what each may do.
apiVersion: v1
kind: Namespace
metadata:
  name: batchgate-system
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: batchgate-webhook, namespace: batchgate-system}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: batchgate-controller, namespace: batchgate-system}
---
# The webhook writes only Events, its own Secret and its own configurations.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: batchgate-webhook}
rules:
  # A namespace's labels, and the executors' pod template.
  - apiGroups: [""]
    resources: [namespaces, configmaps]
    verbs: [get]
  # A gang's first pod, whose marks the later ones copy.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list]
  - apiGroups: [sparkoperator.k8s.io]
    resources: [sparkapplications]
    verbs: [get]
  - apiGroups: [ray.io]
    resources: [rayclusters, rayjobs]
    verbs: [get]
  # Whether somebody else has reserved for a job, and how much.
  - apiGroups: [kueue.x-k8s.io]
    resources: [workloads]
    verbs: [list]
  - apiGroups: [scheduling.volcano.sh]
    resources: [podgroups, queues]
    verbs: [get]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
  # Publishing the CA.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [batchgate]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: batchgate-webhook, namespace: batchgate-system}
rules:
  # Kubernetes cannot limit `create` to a name.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [batchgate-webhook-tls]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: batchgate-controller}
rules:
  # `patch` opens gates. `delete` removes evicted pods, and executors whose driver has ended.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, patch, delete]
  # Failing an evicted driver with its reason.
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [patch]
  # What a gang's size and priority depend on.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get]
  - apiGroups: [""]
    resources: [limitranges]
    verbs: [list]
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    verbs: [get]
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [get]
  - apiGroups: [ray.io]
    resources: [rayclusters, rayservices]
    verbs: [get]
  # `list` and `patch` are for suspending and resuming an evicted job.
  - apiGroups: [sparkoperator.k8s.io]
    resources: [sparkapplications]
    verbs: [get, list, patch]
  - apiGroups: [ray.io]
    resources: [rayjobs]
    verbs: [get, list, patch]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
  - apiGroups: [kueue.x-k8s.io]
    resources: [workloads]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [kueue.x-k8s.io]
    resources: [workloads/status]
    verbs: [patch]
  - apiGroups: [kueue.x-k8s.io]
    resources: [resourceflavors, workloadpriorityclasses]
    verbs: [get]
  - apiGroups: [scheduling.volcano.sh]
    resources: [podgroups]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [scheduling.volcano.sh]
    resources: [queues]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: batchgate-controller, namespace: batchgate-system}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [batchgate-admissions]
    verbs: [update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: batchgate-webhook}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: batchgate-webhook}
subjects: [{kind: ServiceAccount, name: batchgate-webhook, namespace: batchgate-system}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: batchgate-webhook, namespace: batchgate-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: batchgate-webhook}
subjects: [{kind: ServiceAccount, name: batchgate-webhook, namespace: batchgate-system}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: batchgate-controller}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: batchgate-controller}
subjects: [{kind: ServiceAccount, name: batchgate-controller, namespace: batchgate-system}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: batchgate-controller, namespace: batchgate-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: batchgate-controller}
subjects: [{kind: ServiceAccount, name: batchgate-controller, namespace: batchgate-system}]
