# Rendered from the chart by `make manifests`. Run `batchgate release` before you delete these objects.
apiVersion: v1
kind: Namespace
metadata:
  name: batchgate-system
  labels: {pod-security.kubernetes.io/enforce: restricted}
---
# Source: batchgate/templates/deployments.yaml
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: batchgate-no-preemption}
value: 1000000000
preemptionPolicy: Never
description: Gives batchgate the next free room on a node, and stops no job for it.

---
# Source: batchgate/templates/room.yaml
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: batchgate-placeholder}
value: 0
preemptionPolicy: Never
description: For a placeholder that keeps a place for a job's pod, and stops no other pod for that.
---
# Source: batchgate/templates/room.yaml
# -10 is the lowest priority for which Cluster Autoscaler adds a node.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: batchgate-node-request}
value: -10
preemptionPolicy: Never
description: For a placeholder that only asks an autoscaler for a node, and gives way to any other pod.

---
# Source: batchgate/templates/room.yaml
# It holds the placeholders, which keep places on the nodes for the jobs whose turn it is.
apiVersion: v1
kind: Namespace
metadata:
  name: batchgate-room
  labels: {pod-security.kubernetes.io/enforce: restricted, istio-injection: disabled}
  # A placeholder has its job's node selector. OpenShift would add the cluster's default to it.
  annotations: {openshift.io/node-selector: ""}
---
# Source: batchgate/templates/deployments.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: batchgate-webhook, namespace: "batchgate-system"}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: batchgate
      app.kubernetes.io/component: webhook
---
# Source: batchgate/templates/deployments.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: batchgate-controller, namespace: "batchgate-system"}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: batchgate
      app.kubernetes.io/component: controller
---
# Source: batchgate/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata: {name: batchgate-webhook, namespace: "batchgate-system"}
---
# Source: batchgate/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata: {name: batchgate-controller, namespace: "batchgate-system"}
---
# Source: batchgate/templates/deployments.yaml
apiVersion: v1
kind: ConfigMap
metadata: {name: batchgate-config, namespace: "batchgate-system"}
---
# Source: batchgate/templates/hpc.yaml
# What the controller needs to run SparkApplications on Slurm and HTCondor.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: batchgate-sites}
rules:
  - apiGroups: [sparkoperator.k8s.io]
    resources: [sparkapplications]
    verbs: [get, list, watch, patch]
  # How the job ended.
  - apiGroups: [sparkoperator.k8s.io]
    resources: [sparkapplications/status]
    verbs: [patch]
---
# Source: batchgate/templates/rbac.yaml
# The webhook writes only Events, two annotations of executors, its own Secret and its own configurations.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: batchgate-webhook}
rules:
  # A namespace's labels, and the executors' pod template.
  - apiGroups: [""]
    resources: [namespaces, configmaps]
    verbs: [get]
  # A gang's first pod, whose marks the later ones copy.
  # The policy batchgate-wanted-sizes keeps `patch` to noting the size that an executor asks for.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, patch]
  - apiGroups: [sparkoperator.k8s.io]
    resources: [sparkapplications, sparkconnects]
    verbs: [get]
  - apiGroups: [spark.apache.org]
    resources: [sparkapplications, sparkclusters]
    verbs: [get]
  - apiGroups: [ray.io]
    resources: [rayclusters, rayjobs, rayservices, raycronjobs]
    verbs: [get]
  # Whether a ResourceQuota has room for a job.
  - apiGroups: [""]
    resources: [resourcequotas, limitranges]
    verbs: [list]
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    verbs: [get]
  # Whether a priority class is the cluster's default, and of which kind it is.
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [get]
  - apiGroups: [kueue.x-k8s.io]
    resources: [workloadpriorityclasses]
    verbs: [get]
  # Whether somebody else has reserved for a job, and how much.
  - apiGroups: [kueue.x-k8s.io]
    resources: [workloads]
    verbs: [list]
  - apiGroups: [scheduling.volcano.sh]
    resources: [podgroups, queues]
    verbs: [get]
  # Warning of a queue that does not exist, or is too small.
  - apiGroups: [kueue.x-k8s.io]
    resources: [localqueues, clusterqueues]
    verbs: [get]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
  # Publishing the CA.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [batchgate]
    verbs: [get, list, watch, update]
---
# Source: batchgate/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: batchgate-controller}
rules:
  # `patch` opens gates. `delete` removes evicted pods, and executors whose driver has ended.
  # The policy batchgate-dry-runs keeps `create` to placeholders, and to dry runs that show what other webhooks add.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, create, patch, delete]
  # No such resource exists. This is what exempts an account from the admission policy.
  - apiGroups: [batchgate.io]
    resources: [gangs]
    verbs: [release]
  # Noticing that a namespace's label has gone.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch]
  # Failing an evicted driver with its reason, and nominating a pod for its placeholder's node.
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [patch]
  # Giving a driver that has waited under a ResourceQuota its full size, and enlarging an executor.
  - apiGroups: [""]
    resources: [pods/resize]
    verbs: [patch]
  # Why a pod that has a node does not start, and what an autoscaler replies to a request for a node.
  - apiGroups: [""]
    resources: [events]
    verbs: [list, watch]
  # Whether Karpenter may add nodes, and in which zones.
  - apiGroups: [karpenter.sh]
    resources: [nodepools]
    verbs: [list]
  # What a gang's size and priority depend on.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get]
  - apiGroups: [""]
    resources: [limitranges]
    verbs: [list]
  - apiGroups: [""]
    resources: [resourcequotas]
    verbs: [list, watch]
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    verbs: [get]
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [get]
  # Where room is held: whether the nodes could hold a gang, and whether a volume ties its pods to some of them.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [persistentvolumeclaims, persistentvolumes]
    verbs: [get]
  # The same for the devices that its pods claim.
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims, deviceclasses, resourceslices]
    verbs: [list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaimtemplates]
    verbs: [get]
  - apiGroups: [ray.io]
    resources: [rayservices, raycronjobs]
    verbs: [get]
  - apiGroups: [sparkoperator.k8s.io]
    resources: [sparkconnects]
    verbs: [get]
  - apiGroups: [spark.apache.org]
    resources: [sparkapplications, sparkclusters]
    verbs: [get]
  # The size of a SparkCluster that has been scaled.
  - apiGroups: [apps]
    resources: [statefulsets]
    verbs: [get]
  # `list`, `watch` and `patch` are for a job that is suspended: after an eviction, or under a ResourceQuota.
  - apiGroups: [sparkoperator.k8s.io]
    resources: [sparkapplications]
    verbs: [get, list, watch, patch]
  - apiGroups: [ray.io]
    resources: [rayclusters, rayjobs]
    verbs: [get, list, watch, patch]
  # Failing a RayJob at its time limit.
  - apiGroups: [ray.io]
    resources: [rayjobs/status]
    verbs: [patch]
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
    resources: [resourceflavors, workloadpriorityclasses, localqueues, clusterqueues]
    verbs: [get]
  # How much quota is idle for a spare executor.
  - apiGroups: [kueue.x-k8s.io]
    resources: [clusterqueues, cohorts]
    verbs: [list]
  - apiGroups: [scheduling.volcano.sh]
    resources: [podgroups]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [scheduling.volcano.sh]
    resources: [queues]
    verbs: [get]
---
# Source: batchgate/templates/viewer.yaml
# What `status`, `queues`, `history` and `ui` read to show every namespace's jobs. Only the page's own account is bound to it.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: batchgate-viewer}
rules:
  - apiGroups: [""]
    resources: [pods, events, namespaces]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames:
      - batchgate-queues
      - batchgate-admissions
      - batchgate-admissions-1
      - batchgate-admissions-2
      - batchgate-admissions-3
      - batchgate-admissions-4
      - batchgate-admissions-5
      - batchgate-admissions-6
      - batchgate-admissions-7
      - batchgate-admissions-8
      - batchgate-admissions-9
      - batchgate-admissions-10
      - batchgate-admissions-11
      - batchgate-admissions-12
      - batchgate-admissions-13
      - batchgate-admissions-14
      - batchgate-admissions-15
      - batchgate-admissions-16
      - batchgate-admissions-17
      - batchgate-admissions-18
      - batchgate-admissions-19
      - batchgate-admissions-20
      - batchgate-admissions-21
      - batchgate-admissions-22
      - batchgate-admissions-23
      - batchgate-admissions-24
      - batchgate-admissions-25
      - batchgate-admissions-26
      - batchgate-admissions-27
      - batchgate-admissions-28
      - batchgate-admissions-29
      - batchgate-admissions-30
      - batchgate-admissions-31
      - batchgate-admissions-32
      - batchgate-runs
      - batchgate-runs-1
      - batchgate-runs-2
      - batchgate-runs-3
      - batchgate-runs-4
      - batchgate-runs-5
      - batchgate-runs-6
      - batchgate-runs-7
      - batchgate-runs-8
      - batchgate-runs-9
      - batchgate-runs-10
      - batchgate-runs-11
      - batchgate-runs-12
      - batchgate-runs-13
      - batchgate-runs-14
      - batchgate-runs-15
      - batchgate-runs-16
      - batchgate-runs-17
      - batchgate-runs-18
      - batchgate-runs-19
      - batchgate-runs-20
      - batchgate-runs-21
      - batchgate-runs-22
      - batchgate-runs-23
      - batchgate-runs-24
      - batchgate-runs-25
      - batchgate-runs-26
      - batchgate-runs-27
      - batchgate-runs-28
      - batchgate-runs-29
      - batchgate-runs-30
      - batchgate-runs-31
      - batchgate-runs-32
    verbs: [get]
  # This says whether a controller keeps the counts in batchgate-queues up to date.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [batchgate-controller]
    verbs: [get]
  # This names batchgate's own namespace.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    resourceNames: [batchgate]
    verbs: [get]
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [get, list, watch]
  - apiGroups: [sparkoperator.k8s.io]
    resources: [sparkapplications, scheduledsparkapplications, sparkconnects]
    verbs: [get, list, watch]
  - apiGroups: [spark.apache.org]
    resources: [sparkapplications, sparkclusters]
    verbs: [get, list, watch]
  - apiGroups: [ray.io]
    resources: [rayclusters, rayjobs, rayservices, raycronjobs]
    verbs: [get, list, watch]
  - apiGroups: [kueue.x-k8s.io]
    resources: [workloads, localqueues, clusterqueues]
    verbs: [get, list, watch]
  - apiGroups: [scheduling.volcano.sh]
    resources: [podgroups, queues]
    verbs: [get, list, watch]

---
# Source: batchgate/templates/hpc.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: batchgate-sites}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: batchgate-sites}
subjects: [{kind: ServiceAccount, name: batchgate-controller, namespace: "batchgate-system"}]

---
# Source: batchgate/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: batchgate-webhook}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: batchgate-webhook}
subjects: [{kind: ServiceAccount, name: batchgate-webhook, namespace: "batchgate-system"}]
---
# Source: batchgate/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: batchgate-controller}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: batchgate-controller}
subjects: [{kind: ServiceAccount, name: batchgate-controller, namespace: "batchgate-system"}]
---
# Source: batchgate/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: batchgate-webhook, namespace: "batchgate-system"}
rules:
  # Kubernetes cannot limit `create` to a name.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  # On some clusters only who may delete an object may give it an owner.
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [batchgate-webhook-tls]
    verbs: [get, list, watch, update, delete]
---
# Source: batchgate/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: batchgate-controller, namespace: "batchgate-system"}
# On some clusters only who may delete an object may give it an owner.
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames:
      - batchgate-admissions
      - batchgate-admissions-1
      - batchgate-admissions-2
      - batchgate-admissions-3
      - batchgate-admissions-4
      - batchgate-admissions-5
      - batchgate-admissions-6
      - batchgate-admissions-7
      - batchgate-admissions-8
      - batchgate-admissions-9
      - batchgate-admissions-10
      - batchgate-admissions-11
      - batchgate-admissions-12
      - batchgate-admissions-13
      - batchgate-admissions-14
      - batchgate-admissions-15
      - batchgate-admissions-16
      - batchgate-admissions-17
      - batchgate-admissions-18
      - batchgate-admissions-19
      - batchgate-admissions-20
      - batchgate-admissions-21
      - batchgate-admissions-22
      - batchgate-admissions-23
      - batchgate-admissions-24
      - batchgate-admissions-25
      - batchgate-admissions-26
      - batchgate-admissions-27
      - batchgate-admissions-28
      - batchgate-admissions-29
      - batchgate-admissions-30
      - batchgate-admissions-31
      - batchgate-admissions-32
    verbs: [update, delete]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames:
      - batchgate-promises
      - batchgate-queues
      - batchgate-runs
      - batchgate-runs-1
      - batchgate-runs-2
      - batchgate-runs-3
      - batchgate-runs-4
      - batchgate-runs-5
      - batchgate-runs-6
      - batchgate-runs-7
      - batchgate-runs-8
      - batchgate-runs-9
      - batchgate-runs-10
      - batchgate-runs-11
      - batchgate-runs-12
      - batchgate-runs-13
      - batchgate-runs-14
      - batchgate-runs-15
      - batchgate-runs-16
      - batchgate-runs-17
      - batchgate-runs-18
      - batchgate-runs-19
      - batchgate-runs-20
      - batchgate-runs-21
      - batchgate-runs-22
      - batchgate-runs-23
      - batchgate-runs-24
      - batchgate-runs-25
      - batchgate-runs-26
      - batchgate-runs-27
      - batchgate-runs-28
      - batchgate-runs-29
      - batchgate-runs-30
      - batchgate-runs-31
      - batchgate-runs-32
    verbs: [patch]
  # Electing the leader.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [batchgate-controller]
    verbs: [get, update, delete]
---
# Source: batchgate/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: batchgate-webhook, namespace: "batchgate-system"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: batchgate-webhook}
subjects: [{kind: ServiceAccount, name: batchgate-webhook, namespace: "batchgate-system"}]
---
# Source: batchgate/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: batchgate-controller, namespace: "batchgate-system"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: batchgate-controller}
subjects: [{kind: ServiceAccount, name: batchgate-controller, namespace: "batchgate-system"}]

---
# Source: batchgate/templates/deployments.yaml
apiVersion: v1
kind: Service
metadata: {name: batchgate-webhook, namespace: "batchgate-system"}
spec:
  selector:
    app.kubernetes.io/name: batchgate
    app.kubernetes.io/component: webhook
  ports: [{name: https, port: 443, targetPort: https}]
---
# Source: batchgate/templates/deployments.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: batchgate-webhook
  namespace: "batchgate-system"
  labels:
    app.kubernetes.io/name: batchgate
    app.kubernetes.io/component: webhook
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 1}
  selector:
    matchLabels:
      app.kubernetes.io/name: batchgate
      app.kubernetes.io/component: webhook
  template:
    metadata:
      labels:
        app.kubernetes.io/name: batchgate
        app.kubernetes.io/component: webhook
      annotations:
        prometheus.io/port: "8080"
        prometheus.io/scrape: "true"
    spec:
      serviceAccountName: batchgate-webhook
      priorityClassName: "batchgate-no-preemption"
      enableServiceLinks: false
      securityContext:
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: batchgate
              app.kubernetes.io/component: webhook
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: batchgate
              app.kubernetes.io/component: webhook
      containers:
        - name: batchgate
          image: "batchgate:0.3.0"
          imagePullPolicy: IfNotPresent
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          args:
            - webhook
            - --namespace=batchgate-system
            - --config=/etc/batchgate/config
            - --log-format=json
            - --metrics-listen=[::]:8080
            - --listen=[::]:9443
          env:
            - {name: RUST_LOG, value: "info,kube_client=error"}
          ports:
            - {name: metrics, containerPort: 8080}
            - {name: https, containerPort: 9443}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 3
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            limits:
              memory: 512Mi
            requests:
              cpu: 100m
              memory: 64Mi
          volumeMounts:
            - {name: config, mountPath: /etc/batchgate/config, readOnly: true}
      volumes:
        - {name: config, configMap: {name: batchgate-config}}
---
# Source: batchgate/templates/deployments.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: batchgate-controller
  namespace: "batchgate-system"
  labels:
    app.kubernetes.io/name: batchgate
    app.kubernetes.io/component: controller
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 1}
  selector:
    matchLabels:
      app.kubernetes.io/name: batchgate
      app.kubernetes.io/component: controller
  template:
    metadata:
      labels:
        app.kubernetes.io/name: batchgate
        app.kubernetes.io/component: controller
      annotations:
        prometheus.io/port: "8080"
        prometheus.io/scrape: "true"
    spec:
      serviceAccountName: batchgate-controller
      priorityClassName: "batchgate-no-preemption"
      enableServiceLinks: false
      securityContext:
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: batchgate
              app.kubernetes.io/component: controller
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: batchgate
              app.kubernetes.io/component: controller
      containers:
        - name: batchgate
          image: "batchgate:0.3.0"
          imagePullPolicy: IfNotPresent
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          args:
            - controller
            - --namespace=batchgate-system
            - --config=/etc/batchgate/config
            - --log-format=json
            - --metrics-listen=[::]:8080
            - --placeholder-image=batchgate:0.3.0
          env:
            - {name: RUST_LOG, value: "info,kube_client=error"}
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
          ports:
            - {name: metrics, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 3
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            limits:
              memory: 1Gi
            requests:
              cpu: 100m
              memory: 128Mi
          volumeMounts:
            - {name: config, mountPath: /etc/batchgate/config, readOnly: true}
      volumes:
        - {name: config, configMap: {name: batchgate-config}}
---
# Source: batchgate/templates/webhooks.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: batchgate
  annotations:
    # Or AKS rewrites each namespaceSelector, and Helm's next upgrade conflicts with that.
    admissions.enforcer/disabled: "true"
webhooks:  
  - name: spark-pods.batchgate.io
    clientConfig:
      service:
        name: batchgate-webhook
        namespace: "batchgate-system"
        path: /mutate/spark-pod
    namespaceSelector:
      matchExpressions:
        - {key: batchgate.io/backend, operator: Exists}
        - {key: batchgate.io/backend, operator: NotIn, values: [slurm, htcondor]}
        - {key: batchgate.io/mode, operator: NotIn, values: [report]}
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["kube-system","batchgate-system"]}
    failurePolicy: Fail
    timeoutSeconds: 10
    sideEffects: NoneOnDryRun
    admissionReviewVersions: [v1]
    objectSelector:
      matchExpressions:
      - key: spark-role
        operator: In
        values:
        - driver
        - executor
      - key: spark-app-selector
        operator: Exists
    reinvocationPolicy: IfNeeded
    rules:
    - apiGroups:
      - ""
      apiVersions:
      - v1
      operations:
      - CREATE
      resources:
      - pods
  - name: spark-pods.report.batchgate.io
    clientConfig:
      service:
        name: batchgate-webhook
        namespace: "batchgate-system"
        path: /report/mutate/spark-pod
    namespaceSelector:
      matchExpressions:
        - {key: batchgate.io/backend, operator: Exists}
        - {key: batchgate.io/backend, operator: NotIn, values: [slurm, htcondor]}
        - {key: batchgate.io/mode, operator: In, values: [report]}
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["kube-system","batchgate-system"]}
    failurePolicy: Ignore
    timeoutSeconds: 2
    sideEffects: NoneOnDryRun
    admissionReviewVersions: [v1]
    objectSelector:
      matchExpressions:
      - key: spark-role
        operator: In
        values:
        - driver
        - executor
      - key: spark-app-selector
        operator: Exists
    rules:
    - apiGroups:
      - ""
      apiVersions:
      - v1
      operations:
      - CREATE
      resources:
      - pods
  - name: spark-connect-servers.batchgate.io
    clientConfig:
      service:
        name: batchgate-webhook
        namespace: "batchgate-system"
        path: /mutate/spark-pod
    namespaceSelector:
      matchExpressions:
        - {key: batchgate.io/backend, operator: Exists}
        - {key: batchgate.io/backend, operator: NotIn, values: [slurm, htcondor]}
        - {key: batchgate.io/mode, operator: NotIn, values: [report]}
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["kube-system","batchgate-system"]}
    failurePolicy: Fail
    timeoutSeconds: 10
    sideEffects: NoneOnDryRun
    admissionReviewVersions: [v1]
    objectSelector:
      matchExpressions:
      - key: sparkoperator.k8s.io/connect-name
        operator: Exists
      matchLabels:
        spark-role: connect-server
    reinvocationPolicy: IfNeeded
    rules:
    - apiGroups:
      - ""
      apiVersions:
      - v1
      operations:
      - CREATE
      resources:
      - pods
  - name: spark-connect-servers.report.batchgate.io
    clientConfig:
      service:
        name: batchgate-webhook
        namespace: "batchgate-system"
        path: /report/mutate/spark-pod
    namespaceSelector:
      matchExpressions:
        - {key: batchgate.io/backend, operator: Exists}
        - {key: batchgate.io/backend, operator: NotIn, values: [slurm, htcondor]}
        - {key: batchgate.io/mode, operator: In, values: [report]}
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["kube-system","batchgate-system"]}
    failurePolicy: Ignore
    timeoutSeconds: 2
    sideEffects: NoneOnDryRun
    admissionReviewVersions: [v1]
    objectSelector:
      matchExpressions:
      - key: sparkoperator.k8s.io/connect-name
        operator: Exists
      matchLabels:
        spark-role: connect-server
    rules:
    - apiGroups:
      - ""
      apiVersions:
      - v1
      operations:
      - CREATE
      resources:
      - pods
  - name: spark-cluster-pods.batchgate.io
    clientConfig:
      service:
        name: batchgate-webhook
        namespace: "batchgate-system"
        path: /mutate/spark-pod
    namespaceSelector:
      matchExpressions:
        - {key: batchgate.io/backend, operator: Exists}
        - {key: batchgate.io/backend, operator: NotIn, values: [slurm, htcondor]}
        - {key: batchgate.io/mode, operator: NotIn, values: [report]}
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["kube-system","batchgate-system"]}
    failurePolicy: Fail
    timeoutSeconds: 10
    sideEffects: NoneOnDryRun
    admissionReviewVersions: [v1]
    objectSelector:
      matchExpressions:
      - key: spark-role
        operator: In
        values:
        - master
        - worker
      - key: spark.operator/spark-cluster-name
        operator: Exists
    reinvocationPolicy: IfNeeded
    rules:
    - apiGroups:
      - ""
      apiVersions:
      - v1
      operations:
      - CREATE
      resources:
      - pods
  - name: spark-cluster-pods.report.batchgate.io
    clientConfig:
      service:
        name: batchgate-webhook
        namespace: "batchgate-system"
        path: /report/mutate/spark-pod
    namespaceSelector:
      matchExpressions:
        - {key: batchgate.io/backend, operator: Exists}
        - {key: batchgate.io/backend, operator: NotIn, values: [slurm, htcondor]}
        - {key: batchgate.io/mode, operator: In, values: [report]}
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["kube-system","batchgate-system"]}
    failurePolicy: Ignore
    timeoutSeconds: 2
    sideEffects: NoneOnDryRun
    admissionReviewVersions: [v1]
    objectSelector:
      matchExpressions:
      - key: spark-role
        operator: In
        values:
        - master
        - worker
      - key: spark.operator/spark-cluster-name
        operator: Exists
    rules:
    - apiGroups:
      - ""
      apiVersions:
      - v1
      operations:
      - CREATE
      resources:
      - pods
  - name: executor-resizes.batchgate.io
    clientConfig:
      service:
        name: batchgate-webhook
        namespace: "batchgate-system"
        path: /mutate/executor-resize
    namespaceSelector:
      matchExpressions:
        - {key: batchgate.io/backend, operator: Exists}
        - {key: batchgate.io/backend, operator: NotIn, values: [slurm, htcondor]}
        - {key: batchgate.io/mode, operator: NotIn, values: [report]}
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["kube-system","batchgate-system"]}
    failurePolicy: Ignore
    timeoutSeconds: 10
    sideEffects: NoneOnDryRun
    admissionReviewVersions: [v1]
    matchConditions:
    - expression: '!request.userInfo.?username.orValue('''').endsWith('':batchgate-controller'')'
      name: is-not-from-the-controller
    objectSelector:
      matchExpressions:
      - key: batchgate.io/gang
        operator: Exists
      matchLabels:
        spark-role: executor
    rules:
    - apiGroups:
      - ""
      apiVersions:
      - v1
      operations:
      - UPDATE
      resources:
      - pods/resize
  - name: executor-resizes.report.batchgate.io
    clientConfig:
      service:
        name: batchgate-webhook
        namespace: "batchgate-system"
        path: /report/mutate/executor-resize
    namespaceSelector:
      matchExpressions:
        - {key: batchgate.io/backend, operator: Exists}
        - {key: batchgate.io/backend, operator: NotIn, values: [slurm, htcondor]}
        - {key: batchgate.io/mode, operator: In, values: [report]}
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["kube-system","batchgate-system"]}
    failurePolicy: Ignore
    timeoutSeconds: 2
    sideEffects: NoneOnDryRun
    admissionReviewVersions: [v1]
    matchConditions:
    - expression: '!request.userInfo.?username.orValue('''').endsWith('':batchgate-controller'')'
      name: is-not-from-the-controller
    objectSelector:
      matchExpressions:
      - key: batchgate.io/gang
        operator: Exists
      matchLabels:
        spark-role: executor
    rules:
    - apiGroups:
      - ""
      apiVersions:
      - v1
      operations:
      - UPDATE
      resources:
      - pods/resize
  - name: spark-conf-maps.batchgate.io
    clientConfig:
      service:
        name: batchgate-webhook
        namespace: "batchgate-system"
        path: /mutate/spark-conf-map
    namespaceSelector:
      matchExpressions:
        - {key: batchgate.io/backend, operator: Exists}
        - {key: batchgate.io/backend, operator: NotIn, values: [slurm, htcondor]}
        - {key: batchgate.io/mode, operator: NotIn, values: [report]}
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["kube-system","batchgate-system"]}
    failurePolicy: Fail
    timeoutSeconds: 10
    sideEffects: NoneOnDryRun
    admissionReviewVersions: [v1]
    matchConditions:
    - expression: has(object.data) && 'spark.properties' in object.data
      name: has-spark-properties
    - expression: oldObject == null || object.?data != oldObject.?data
      name: is-new-or-has-new-data
    - expression: has(object.metadata.ownerReferences) && object.metadata.ownerReferences.exists(owner,
        owner.kind == 'Pod')
      name: belongs-to-a-pod
    - expression: has(object.metadata.name) && !object.metadata.name.startsWith('spark-exec-')
      name: is-not-for-executors
    rules:
    - apiGroups:
      - ""
      apiVersions:
      - v1
      operations:
      - CREATE
      - UPDATE
      resources:
      - configmaps
  - name: spark-conf-maps.report.batchgate.io
    clientConfig:
      service:
        name: batchgate-webhook
        namespace: "batchgate-system"
        path: /report/mutate/spark-conf-map
    namespaceSelector:
      matchExpressions:
        - {key: batchgate.io/backend, operator: Exists}
        - {key: batchgate.io/backend, operator: NotIn, values: [slurm, htcondor]}
        - {key: batchgate.io/mode, operator: In, values: [report]}
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["kube-system","batchgate-system"]}
    failurePolicy: Ignore
    timeoutSeconds: 2
    sideEffects: NoneOnDryRun
    admissionReviewVersions: [v1]
    matchConditions:
    - expression: has(object.data) && 'spark.properties' in object.data
      name: has-spark-properties
    - expression: oldObject == null || object.?data != oldObject.?data
      name: is-new-or-has-new-data
    - expression: has(object.metadata.ownerReferences) && object.metadata.ownerReferences.exists(owner,
        owner.kind == 'Pod')
      name: belongs-to-a-pod
    - expression: has(object.metadata.name) && !object.metadata.name.startsWith('spark-exec-')
      name: is-not-for-executors
    rules:
    - apiGroups:
      - ""
      apiVersions:
      - v1
      operations:
      - CREATE
      - UPDATE
      resources:
      - configmaps
  - name: spark-pod-groups.batchgate.io
    clientConfig:
      service:
        name: batchgate-webhook
        namespace: "batchgate-system"
        path: /mutate/spark-pod-group
    namespaceSelector:
      matchExpressions:
        - {key: batchgate.io/backend, operator: Exists}
        - {key: batchgate.io/backend, operator: NotIn, values: [slurm, htcondor]}
        - {key: batchgate.io/mode, operator: NotIn, values: [report]}
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["kube-system","batchgate-system"]}
    failurePolicy: Fail
    timeoutSeconds: 10
    sideEffects: NoneOnDryRun
    admissionReviewVersions: [v1]
    matchConditions:
    - expression: has(object.metadata.name) && object.metadata.name.endsWith('-pg') &&
        has(object.metadata.ownerReferences) && object.metadata.ownerReferences.exists(owner,
        owner.kind == 'SparkApplication')
      name: is-spark-operators-own
    objectSelector:
      matchExpressions:
      - key: batchgate.io/gang
        operator: DoesNotExist
    rules:
    - apiGroups:
      - scheduling.volcano.sh
      apiVersions:
      - v1beta1
      operations:
      - CREATE
      resources:
      - podgroups
  - name: spark-pod-groups.report.batchgate.io
    clientConfig:
      service:
        name: batchgate-webhook
        namespace: "batchgate-system"
        path: /report/mutate/spark-pod-group
    namespaceSelector:
      matchExpressions:
        - {key: batchgate.io/backend, operator: Exists}
        - {key: batchgate.io/backend, operator: NotIn, values: [slurm, htcondor]}
        - {key: batchgate.io/mode, operator: In, values: [report]}
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["kube-system","batchgate-system"]}
    failurePolicy: Ignore
    timeoutSeconds: 2
    sideEffects: NoneOnDryRun
    admissionReviewVersions: [v1]
    matchConditions:
    - expression: has(object.metadata.name) && object.metadata.name.endsWith('-pg') &&
        has(object.metadata.ownerReferences) && object.metadata.ownerReferences.exists(owner,
        owner.kind == 'SparkApplication')
      name: is-spark-operators-own
    objectSelector:
      matchExpressions:
      - key: batchgate.io/gang
        operator: DoesNotExist
    rules:
    - apiGroups:
      - scheduling.volcano.sh
      apiVersions:
      - v1beta1
      operations:
      - CREATE
      resources:
      - podgroups
  - name: ray-pods.batchgate.io
    clientConfig:
      service:
        name: batchgate-webhook
        namespace: "batchgate-system"
        path: /mutate/ray-pod
    namespaceSelector:
      matchExpressions:
        - {key: batchgate.io/backend, operator: Exists}
        - {key: batchgate.io/backend, operator: NotIn, values: [slurm, htcondor]}
        - {key: batchgate.io/mode, operator: NotIn, values: [report]}
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["kube-system","batchgate-system"]}
    failurePolicy: Fail
    timeoutSeconds: 10
    sideEffects: NoneOnDryRun
    admissionReviewVersions: [v1]
    objectSelector:
      matchExpressions:
      - key: ray.io/node-type
        operator: In
        values:
        - head
        - worker
    reinvocationPolicy: IfNeeded
    rules:
    - apiGroups:
      - ""
      apiVersions:
      - v1
      operations:
      - CREATE
      resources:
      - pods
  - name: ray-pods.report.batchgate.io
    clientConfig:
      service:
        name: batchgate-webhook
        namespace: "batchgate-system"
        path: /report/mutate/ray-pod
    namespaceSelector:
      matchExpressions:
        - {key: batchgate.io/backend, operator: Exists}
        - {key: batchgate.io/backend, operator: NotIn, values: [slurm, htcondor]}
        - {key: batchgate.io/mode, operator: In, values: [report]}
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["kube-system","batchgate-system"]}
    failurePolicy: Ignore
    timeoutSeconds: 2
    sideEffects: NoneOnDryRun
    admissionReviewVersions: [v1]
    objectSelector:
      matchExpressions:
      - key: ray.io/node-type
        operator: In
        values:
        - head
        - worker
    rules:
    - apiGroups:
      - ""
      apiVersions:
      - v1
      operations:
      - CREATE
      resources:
      - pods
  - name: ray-submitter-pods.batchgate.io
    clientConfig:
      service:
        name: batchgate-webhook
        namespace: "batchgate-system"
        path: /mutate/ray-pod
    namespaceSelector:
      matchExpressions:
        - {key: batchgate.io/backend, operator: Exists}
        - {key: batchgate.io/backend, operator: NotIn, values: [slurm, htcondor]}
        - {key: batchgate.io/mode, operator: NotIn, values: [report]}
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["kube-system","batchgate-system"]}
    failurePolicy: Fail
    timeoutSeconds: 10
    sideEffects: NoneOnDryRun
    admissionReviewVersions: [v1]
    matchConditions:
    - expression: has(object.spec.containers) && object.spec.containers.exists(container,
        has(container.env) && container.env.exists(variable, variable.name == 'RAY_JOB_SUBMISSION_ID'))
      name: submits-a-ray-job
    objectSelector:
      matchExpressions:
      - key: batch.kubernetes.io/job-name
        operator: Exists
    reinvocationPolicy: IfNeeded
    rules:
    - apiGroups:
      - ""
      apiVersions:
      - v1
      operations:
      - CREATE
      resources:
      - pods
  - name: ray-submitter-pods.report.batchgate.io
    clientConfig:
      service:
        name: batchgate-webhook
        namespace: "batchgate-system"
        path: /report/mutate/ray-pod
    namespaceSelector:
      matchExpressions:
        - {key: batchgate.io/backend, operator: Exists}
        - {key: batchgate.io/backend, operator: NotIn, values: [slurm, htcondor]}
        - {key: batchgate.io/mode, operator: In, values: [report]}
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["kube-system","batchgate-system"]}
    failurePolicy: Ignore
    timeoutSeconds: 2
    sideEffects: NoneOnDryRun
    admissionReviewVersions: [v1]
    matchConditions:
    - expression: has(object.spec.containers) && object.spec.containers.exists(container,
        has(container.env) && container.env.exists(variable, variable.name == 'RAY_JOB_SUBMISSION_ID'))
      name: submits-a-ray-job
    objectSelector:
      matchExpressions:
      - key: batch.kubernetes.io/job-name
        operator: Exists
    rules:
    - apiGroups:
      - ""
      apiVersions:
      - v1
      operations:
      - CREATE
      resources:
      - pods
  - name: ray-submitter-jobs.batchgate.io
    clientConfig:
      service:
        name: batchgate-webhook
        namespace: "batchgate-system"
        path: /mutate/ray-submitter-job
    namespaceSelector:
      matchExpressions:
        - {key: batchgate.io/backend, operator: Exists}
        - {key: batchgate.io/backend, operator: NotIn, values: [slurm, htcondor]}
        - {key: batchgate.io/mode, operator: NotIn, values: [report]}
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["kube-system","batchgate-system"]}
    failurePolicy: Fail
    timeoutSeconds: 10
    sideEffects: NoneOnDryRun
    admissionReviewVersions: [v1]
    objectSelector:
      matchExpressions:
      - key: ray.io/node-type
        operator: DoesNotExist
      matchLabels:
        ray.io/originated-from-crd: RayJob
    reinvocationPolicy: IfNeeded
    rules:
    - apiGroups:
      - batch
      apiVersions:
      - v1
      operations:
      - CREATE
      resources:
      - jobs
  - name: ray-submitter-jobs.report.batchgate.io
    clientConfig:
      service:
        name: batchgate-webhook
        namespace: "batchgate-system"
        path: /report/mutate/ray-submitter-job
    namespaceSelector:
      matchExpressions:
        - {key: batchgate.io/backend, operator: Exists}
        - {key: batchgate.io/backend, operator: NotIn, values: [slurm, htcondor]}
        - {key: batchgate.io/mode, operator: In, values: [report]}
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["kube-system","batchgate-system"]}
    failurePolicy: Ignore
    timeoutSeconds: 2
    sideEffects: NoneOnDryRun
    admissionReviewVersions: [v1]
    objectSelector:
      matchExpressions:
      - key: ray.io/node-type
        operator: DoesNotExist
      matchLabels:
        ray.io/originated-from-crd: RayJob
    rules:
    - apiGroups:
      - batch
      apiVersions:
      - v1
      operations:
      - CREATE
      resources:
      - jobs
  - name: parked-jobs.batchgate.io
    clientConfig:
      service:
        name: batchgate-webhook
        namespace: "batchgate-system"
        path: /mutate/job
    namespaceSelector:
      matchExpressions:
        - {key: batchgate.io/backend, operator: Exists}
        - {key: batchgate.io/backend, operator: NotIn, values: [slurm, htcondor]}
        - {key: batchgate.io/mode, operator: NotIn, values: [report]}
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["kube-system","batchgate-system"]}
    failurePolicy: Ignore
    timeoutSeconds: 10
    sideEffects: NoneOnDryRun
    admissionReviewVersions: [v1]
    matchConditions:
    - expression: oldObject == null || oldObject.metadata.?annotations[?'batchgate.io/parked'].hasValue()
        && object.?spec != oldObject.?spec
      name: is-new-or-is-parked-and-has-a-new-spec
    rules:
    - apiGroups:
      - sparkoperator.k8s.io
      apiVersions:
      - v1beta2
      operations:
      - CREATE
      - UPDATE
      resources:
      - sparkapplications
    - apiGroups:
      - ray.io
      apiVersions:
      - v1
      operations:
      - CREATE
      - UPDATE
      resources:
      - rayclusters
      - rayjobs
  - name: parked-jobs.report.batchgate.io
    clientConfig:
      service:
        name: batchgate-webhook
        namespace: "batchgate-system"
        path: /report/mutate/job
    namespaceSelector:
      matchExpressions:
        - {key: batchgate.io/backend, operator: Exists}
        - {key: batchgate.io/backend, operator: NotIn, values: [slurm, htcondor]}
        - {key: batchgate.io/mode, operator: In, values: [report]}
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["kube-system","batchgate-system"]}
    failurePolicy: Ignore
    timeoutSeconds: 2
    sideEffects: NoneOnDryRun
    admissionReviewVersions: [v1]
    matchConditions:
    - expression: oldObject == null || oldObject.metadata.?annotations[?'batchgate.io/parked'].hasValue()
        && object.?spec != oldObject.?spec
      name: is-new-or-is-parked-and-has-a-new-spec
    rules:
    - apiGroups:
      - sparkoperator.k8s.io
      apiVersions:
      - v1beta2
      operations:
      - CREATE
      - UPDATE
      resources:
      - sparkapplications
    - apiGroups:
      - ray.io
      apiVersions:
      - v1
      operations:
      - CREATE
      - UPDATE
      resources:
      - rayclusters
      - rayjobs
  - name: hpc-jobs.batchgate.io
    clientConfig:
      service:
        name: batchgate-webhook
        namespace: "batchgate-system"
        path: /mutate/hpc
    namespaceSelector:
      matchExpressions:
        - {key: batchgate.io/backend, operator: Exists}
        - {key: batchgate.io/backend, operator: In, values: [slurm, htcondor]}
        - {key: batchgate.io/mode, operator: NotIn, values: [report]}
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["kube-system","batchgate-system"]}
    failurePolicy: Fail
    timeoutSeconds: 10
    sideEffects: NoneOnDryRun
    admissionReviewVersions: [v1]
    matchConditions:
    - expression: oldObject == null || object.?spec != oldObject.?spec || object.metadata.?labels
        != oldObject.metadata.?labels
      name: is-new-or-has-a-new-spec-or-labels
    reinvocationPolicy: IfNeeded
    rules:
    - apiGroups:
      - sparkoperator.k8s.io
      apiVersions:
      - v1beta2
      operations:
      - CREATE
      - UPDATE
      resources:
      - sparkapplications
      - scheduledsparkapplications
    - apiGroups:
      - sparkoperator.k8s.io
      apiVersions:
      - v1alpha1
      operations:
      - CREATE
      - UPDATE
      resources:
      - sparkconnects
    - apiGroups:
      - spark.apache.org
      apiVersions:
      - v1
      operations:
      - CREATE
      - UPDATE
      resources:
      - sparkapplications
      - sparkclusters
    - apiGroups:
      - ray.io
      apiVersions:
      - v1
      operations:
      - CREATE
      - UPDATE
      resources:
      - rayclusters
      - rayjobs
      - rayservices
      - raycronjobs
  - name: hpc-jobs.report.batchgate.io
    clientConfig:
      service:
        name: batchgate-webhook
        namespace: "batchgate-system"
        path: /report/mutate/hpc
    namespaceSelector:
      matchExpressions:
        - {key: batchgate.io/backend, operator: Exists}
        - {key: batchgate.io/backend, operator: In, values: [slurm, htcondor]}
        - {key: batchgate.io/mode, operator: In, values: [report]}
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["kube-system","batchgate-system"]}
    failurePolicy: Ignore
    timeoutSeconds: 2
    sideEffects: NoneOnDryRun
    admissionReviewVersions: [v1]
    matchConditions:
    - expression: oldObject == null || object.?spec != oldObject.?spec || object.metadata.?labels
        != oldObject.metadata.?labels
      name: is-new-or-has-a-new-spec-or-labels
    rules:
    - apiGroups:
      - sparkoperator.k8s.io
      apiVersions:
      - v1beta2
      operations:
      - CREATE
      - UPDATE
      resources:
      - sparkapplications
      - scheduledsparkapplications
    - apiGroups:
      - sparkoperator.k8s.io
      apiVersions:
      - v1alpha1
      operations:
      - CREATE
      - UPDATE
      resources:
      - sparkconnects
    - apiGroups:
      - spark.apache.org
      apiVersions:
      - v1
      operations:
      - CREATE
      - UPDATE
      resources:
      - sparkapplications
      - sparkclusters
    - apiGroups:
      - ray.io
      apiVersions:
      - v1
      operations:
      - CREATE
      - UPDATE
      resources:
      - rayclusters
      - rayjobs
      - rayservices
      - raycronjobs
  - name: hpc-spark-pods.batchgate.io
    clientConfig:
      service:
        name: batchgate-webhook
        namespace: "batchgate-system"
        path: /mutate/hpc
    namespaceSelector:
      matchExpressions:
        - {key: batchgate.io/backend, operator: Exists}
        - {key: batchgate.io/backend, operator: In, values: [slurm, htcondor]}
        - {key: batchgate.io/mode, operator: NotIn, values: [report]}
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["kube-system","batchgate-system"]}
    failurePolicy: Fail
    timeoutSeconds: 10
    sideEffects: NoneOnDryRun
    admissionReviewVersions: [v1]
    objectSelector:
      matchExpressions:
      - key: spark-role
        operator: In
        values:
        - driver
        - executor
      - key: spark-app-selector
        operator: Exists
    rules:
    - apiGroups:
      - ""
      apiVersions:
      - v1
      operations:
      - CREATE
      resources:
      - pods
  - name: hpc-spark-pods.report.batchgate.io
    clientConfig:
      service:
        name: batchgate-webhook
        namespace: "batchgate-system"
        path: /report/mutate/hpc
    namespaceSelector:
      matchExpressions:
        - {key: batchgate.io/backend, operator: Exists}
        - {key: batchgate.io/backend, operator: In, values: [slurm, htcondor]}
        - {key: batchgate.io/mode, operator: In, values: [report]}
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["kube-system","batchgate-system"]}
    failurePolicy: Ignore
    timeoutSeconds: 2
    sideEffects: NoneOnDryRun
    admissionReviewVersions: [v1]
    objectSelector:
      matchExpressions:
      - key: spark-role
        operator: In
        values:
        - driver
        - executor
      - key: spark-app-selector
        operator: Exists
    rules:
    - apiGroups:
      - ""
      apiVersions:
      - v1
      operations:
      - CREATE
      resources:
      - pods
  - name: hpc-ray-pods.batchgate.io
    clientConfig:
      service:
        name: batchgate-webhook
        namespace: "batchgate-system"
        path: /mutate/hpc
    namespaceSelector:
      matchExpressions:
        - {key: batchgate.io/backend, operator: Exists}
        - {key: batchgate.io/backend, operator: In, values: [slurm, htcondor]}
        - {key: batchgate.io/mode, operator: NotIn, values: [report]}
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["kube-system","batchgate-system"]}
    failurePolicy: Fail
    timeoutSeconds: 10
    sideEffects: NoneOnDryRun
    admissionReviewVersions: [v1]
    objectSelector:
      matchExpressions:
      - key: ray.io/node-type
        operator: In
        values:
        - head
        - worker
    rules:
    - apiGroups:
      - ""
      apiVersions:
      - v1
      operations:
      - CREATE
      resources:
      - pods
  - name: hpc-ray-pods.report.batchgate.io
    clientConfig:
      service:
        name: batchgate-webhook
        namespace: "batchgate-system"
        path: /report/mutate/hpc
    namespaceSelector:
      matchExpressions:
        - {key: batchgate.io/backend, operator: Exists}
        - {key: batchgate.io/backend, operator: In, values: [slurm, htcondor]}
        - {key: batchgate.io/mode, operator: In, values: [report]}
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["kube-system","batchgate-system"]}
    failurePolicy: Ignore
    timeoutSeconds: 2
    sideEffects: NoneOnDryRun
    admissionReviewVersions: [v1]
    objectSelector:
      matchExpressions:
      - key: ray.io/node-type
        operator: In
        values:
        - head
        - worker
    rules:
    - apiGroups:
      - ""
      apiVersions:
      - v1
      operations:
      - CREATE
      resources:
      - pods
  # Kueue may be set up to hold every bare pod. This entry is called again after Kueue's, and undoes that.
  - name: placeholders.batchgate.io
    clientConfig:
      service:
        name: batchgate-webhook
        namespace: "batchgate-system"
        path: /mutate/placeholder
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: batchgate-room}
    objectSelector:
      matchLabels: {batchgate.io/placeholder: "true"}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
    reinvocationPolicy: IfNeeded
    failurePolicy: Ignore
    timeoutSeconds: 2
    sideEffects: None
    admissionReviewVersions: [v1]
---
# Source: batchgate/templates/webhooks.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: batchgate
  annotations:
    # Or AKS rewrites each namespaceSelector, and Helm's next upgrade conflicts with that.
    admissions.enforcer/disabled: "true"
webhooks:  
  - name: jobs.batchgate.io
    clientConfig:
      service:
        name: batchgate-webhook
        namespace: "batchgate-system"
        path: /validate/job
    namespaceSelector:
      matchExpressions:
        - {key: batchgate.io/backend, operator: Exists}
        - {key: batchgate.io/backend, operator: NotIn, values: [slurm, htcondor]}
        - {key: batchgate.io/mode, operator: NotIn, values: [report]}
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["kube-system","batchgate-system"]}
    failurePolicy: Fail
    timeoutSeconds: 10
    sideEffects: NoneOnDryRun
    admissionReviewVersions: [v1]
    matchConditions:
    - expression: oldObject == null || object.?spec != oldObject.?spec || object.metadata.?labels
        != oldObject.metadata.?labels
      name: is-new-or-has-a-new-spec-or-labels
    rules:
    - apiGroups:
      - sparkoperator.k8s.io
      apiVersions:
      - v1beta2
      operations:
      - CREATE
      - UPDATE
      resources:
      - sparkapplications
      - scheduledsparkapplications
    - apiGroups:
      - sparkoperator.k8s.io
      apiVersions:
      - v1alpha1
      operations:
      - CREATE
      - UPDATE
      resources:
      - sparkconnects
    - apiGroups:
      - spark.apache.org
      apiVersions:
      - v1
      operations:
      - CREATE
      - UPDATE
      resources:
      - sparkapplications
      - sparkclusters
    - apiGroups:
      - ray.io
      apiVersions:
      - v1
      operations:
      - CREATE
      - UPDATE
      resources:
      - rayclusters
      - rayjobs
      - rayservices
      - raycronjobs
  - name: jobs.report.batchgate.io
    clientConfig:
      service:
        name: batchgate-webhook
        namespace: "batchgate-system"
        path: /report/validate/job
    namespaceSelector:
      matchExpressions:
        - {key: batchgate.io/backend, operator: Exists}
        - {key: batchgate.io/backend, operator: NotIn, values: [slurm, htcondor]}
        - {key: batchgate.io/mode, operator: In, values: [report]}
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["kube-system","batchgate-system"]}
    failurePolicy: Ignore
    timeoutSeconds: 2
    sideEffects: NoneOnDryRun
    admissionReviewVersions: [v1]
    matchConditions:
    - expression: oldObject == null || object.?spec != oldObject.?spec || object.metadata.?labels
        != oldObject.metadata.?labels
      name: is-new-or-has-a-new-spec-or-labels
    rules:
    - apiGroups:
      - sparkoperator.k8s.io
      apiVersions:
      - v1beta2
      operations:
      - CREATE
      - UPDATE
      resources:
      - sparkapplications
      - scheduledsparkapplications
    - apiGroups:
      - sparkoperator.k8s.io
      apiVersions:
      - v1alpha1
      operations:
      - CREATE
      - UPDATE
      resources:
      - sparkconnects
    - apiGroups:
      - spark.apache.org
      apiVersions:
      - v1
      operations:
      - CREATE
      - UPDATE
      resources:
      - sparkapplications
      - sparkclusters
    - apiGroups:
      - ray.io
      apiVersions:
      - v1
      operations:
      - CREATE
      - UPDATE
      resources:
      - rayclusters
      - rayjobs
      - rayservices
      - raycronjobs

---
# Source: batchgate/templates/flow-control.yaml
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
          serviceAccount: {name: batchgate-webhook, namespace: "batchgate-system"}
      resourceRules:
        - {verbs: ["*"], apiGroups: ["*"], resources: ["*"], namespaces: ["*"], clusterScope: true}
      nonResourceRules:
        - {verbs: [get], nonResourceURLs: ["*"]}

---
# Source: batchgate/templates/flow-control.yaml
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
# Source: batchgate/templates/policy.yaml
# The API server copies an object once for a policy's matchConditions, and three more times for its validations. So
# each policy that sees routine writes lets those pass in its matchConditions.
#
# Only those who may `release` the made-up resource gangs.batchgate.io can lift our gate or change what
# a pod's gang is read from. Other gates and labels, and deleting the pod, stay free.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: batchgate}
spec:
  failurePolicy: Fail
  matchConstraints:
    objectSelector:
      matchExpressions: [{key: batchgate.io/gang, operator: Exists}]
    resourceRules:
      # A write to the status can change labels too.
      - {apiGroups: [""], apiVersions: [v1], resources: [pods, pods/status], operations: [UPDATE]}
  matchConditions:
    - name: changes-a-gate-a-label-or-an-annotation
      expression: >-
        object.spec.?schedulingGates != oldObject.spec.?schedulingGates ||
        object.metadata.?labels != oldObject.metadata.?labels ||
        object.metadata.?annotations != oldObject.metadata.?annotations
    - name: is-not-from-the-controller-or-is-for-a-shrunk-driver
      expression: >-
        request.userInfo.?username.orValue('') != 'system:serviceaccount:batchgate-system:batchgate-controller' ||
        object.metadata.?annotations[?'batchgate.io/full-size'].hasValue()
  variables:
    - name: exempt
      expression: >-
        authorizer.group('batchgate.io').resource('gangs').namespace(request.namespace).check('release').allowed()
  validations:
    - expression: >-
        !oldObject.spec.?schedulingGates.orValue([]).exists(gate, gate.name == 'batchgate.io/admission') ||
        object.spec.?schedulingGates.orValue([]).exists(gate, gate.name == 'batchgate.io/admission') ||
        variables.exempt
      reason: Forbidden
      message: only batchgate removes the gate batchgate.io/admission; delete the job to take it out of its queue
    # Nobody is exempt, since the pod would run with no memory.
    - expression: >-
        !object.metadata.?annotations[?'batchgate.io/full-size'].hasValue() ||
        object.spec.?schedulingGates.orValue([]).exists(gate, gate.name == 'batchgate.io/admission')
      reason: Forbidden
      message: >-
        this driver is held at less than its size, which is in the annotation batchgate.io/full-size;
        batchgate resizes it before it removes the gate
    - expression: >-
        ['batchgate.io/gang', 'batchgate.io/queue', 'batchgate.io/backend', 'spark-role', 'spark-app-selector',
        'spark.operator/spark-cluster-name', 'ray.io/node-type', 'ray.io/group'].all(key, object.metadata.?labels[?key] == oldObject.metadata.?labels[?key]) &&
        ['batchgate.io/priority-class', 'batchgate.io/client-mode', 'batchgate.io/time-limit', 'batchgate.io/admitted-at',
        'batchgate.io/zones', 'batchgate.io/node-rules', 'batchgate.io/full-size', 'scheduling.k8s.io/group-name'].all(key,
        object.metadata.?annotations[?key] == oldObject.metadata.?annotations[?key]) ||
        variables.exempt
      reason: Forbidden
      message: >-
        a pod's gang, role, size, queue, priority class, placement and time limit are fixed when it is created;
        use batchgate move for a job that waits, or submit the job again
    - expression: >-
        !object.metadata.?annotations[?'batchgate.io/verdict'].hasValue() ||
        object.metadata.?annotations[?'batchgate.io/verdict'] == oldObject.metadata.?annotations[?'batchgate.io/verdict'] ||
        variables.exempt
      reason: Forbidden
      message: only batchgate writes the annotation batchgate.io/verdict
    - expression: >-
        ['batchgate.io/first-size', 'batchgate.io/wanted-size'].all(key,
        object.metadata.?annotations[?key] == oldObject.metadata.?annotations[?key]) ||
        request.userInfo.?username.orValue('') == 'system:serviceaccount:batchgate-system:batchgate-webhook' ||
        variables.exempt
      reason: Forbidden
      message: only batchgate notes the size that a pod has asked for; resize the pod to ask for another
---
# Source: batchgate/templates/policy.yaml
# The same for a job that waits with no pods. Its verdict has its place in the line.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: batchgate-verdicts}
spec:
  failurePolicy: Fail
  matchConstraints:
    objectSelector:
      matchExpressions: [{key: batchgate.io/suspended, operator: Exists}]
    resourceRules:
      - {apiGroups: [sparkoperator.k8s.io], apiVersions: ["*"], resources: [sparkapplications], operations: [UPDATE]}
      - {apiGroups: [ray.io], apiVersions: ["*"], resources: [rayclusters, rayjobs], operations: [UPDATE]}
  validations:
    - expression: >-
        !object.metadata.?annotations[?'batchgate.io/verdict'].hasValue() ||
        oldObject.metadata.?labels[?'batchgate.io/suspended'].hasValue() &&
        object.metadata.?annotations[?'batchgate.io/verdict'] == oldObject.metadata.?annotations[?'batchgate.io/verdict'] ||
        authorizer.group('batchgate.io').resource('gangs').namespace(request.namespace).check('release').allowed()
      reason: Forbidden
      message: only batchgate writes the annotation batchgate.io/verdict
---
# Source: batchgate/templates/policy.yaml
# Whoever edits a label that was read only when the pod was created is told what to do instead.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: batchgate-labels}
spec:
  failurePolicy: Ignore
  matchConstraints:
    objectSelector:
      matchExpressions: [{key: batchgate.io/gang, operator: Exists}]
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [UPDATE]}
  matchConditions:
    - name: changes-a-label
      expression: object.metadata.?labels != oldObject.metadata.?labels
    - name: is-not-from-the-controller
      expression: >-
        request.userInfo.?username.orValue('') != 'system:serviceaccount:batchgate-system:batchgate-controller'
  validations:
    - expression: >-
        ['batchgate.io/queue', 'batchgate.io/priority-class', 'batchgate.io/time-limit', 'kueue.x-k8s.io/priority-class',
        'kueue.x-k8s.io/queue-name', 'kueue.x-k8s.io/max-exec-time-seconds', 'volcano.sh/queue-name'].all(key,
        object.metadata.?labels[?key] == oldObject.metadata.?labels[?key])
      message: >-
        editing a pod's labels is not the way to change its job's queue, priority class or time limit;
        use batchgate move JOB --queue QUEUE --priority-class CLASS while the job waits
---
# Source: batchgate/templates/policy.yaml
# A pod of a gang keeps within what was reserved for it. Only batchgate raises one: a shrunk driver to the
# full size for which it has queued, and an executor once it has reserved the difference.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: batchgate-resize}
spec:
  failurePolicy: Fail
  matchConstraints:
    objectSelector:
      matchExpressions: [{key: batchgate.io/gang, operator: Exists}]
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods/resize], operations: [UPDATE]}
  matchConditions:
    - name: is-not-a-shrunk-driver-that-batchgate-releases
      expression: >-
        !oldObject.metadata.?annotations[?'batchgate.io/full-size'].hasValue() ||
        !authorizer.group('batchgate.io').resource('gangs').namespace(request.namespace).check('release').allowed()
    - name: is-not-an-executor-that-the-controller-enlarges
      expression: >-
        !oldObject.metadata.?annotations[?'batchgate.io/wanted-size'].hasValue() ||
        request.userInfo.?username.orValue('') != 'system:serviceaccount:batchgate-system:batchgate-controller'
  variables:
    # The requests of each container, and then of the whole pod. A resize cannot add or reorder containers.
    - name: new
      expression: >-
        (object.spec.containers + object.spec.?initContainers.orValue([])).map(container,
        [dyn(container.name), dyn(container).?resources.?requests.orValue({})]) +
        [[dyn(''), dyn(object.spec).?resources.?requests.orValue({})]]
    - name: old
      expression: >-
        (oldObject.spec.containers + oldObject.spec.?initContainers.orValue([])).map(container,
        [dyn(container.name), dyn(container).?resources.?requests.orValue({})]) +
        [[dyn(''), dyn(oldObject.spec).?resources.?requests.orValue({})]]
  validations:
    - expression: >-
        variables.new.all(new, variables.old.all(old, new[0] != old[0] || new[1].all(name,
        !quantity(new[1][name]).isGreaterThan(quantity(old[1][?name].orValue('0'))))))
      reason: Forbidden
      message: this pod cannot ask for more than its queue has reserved for it; submit the job again at the new size
---
# Source: batchgate/templates/policy.yaml
# The webhook may change nothing of a pod but the two annotations that note what it has asked for.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: batchgate-wanted-sizes}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [UPDATE]}
  matchConditions:
    - name: is-from-the-webhook
      expression: >-
        request.userInfo.?username.orValue('') == 'system:serviceaccount:batchgate-system:batchgate-webhook'
  validations:
    - expression: >-
        object.spec == oldObject.spec && object.metadata.?labels == oldObject.metadata.?labels &&
        object.metadata.?finalizers == oldObject.metadata.?finalizers &&
        object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences &&
        [object, oldObject].all(pod, pod.metadata.?annotations.orValue({}).all(key,
        key in ['batchgate.io/first-size', 'batchgate.io/wanted-size'] ||
        object.metadata.?annotations[?key] == oldObject.metadata.?annotations[?key]))
      reason: Forbidden
      message: batchgate's webhook changes a pod only to note the size that it has asked for
---
# Source: batchgate/templates/policy.yaml
# The controller may create pods only as a dry run, or as placeholders. Otherwise it could run anything under any account.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: batchgate-dry-runs}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
  matchConditions:
    - name: is-from-the-controller
      expression: >-
        request.userInfo.?username.orValue('') == 'system:serviceaccount:batchgate-system:batchgate-controller'
  validations:
    - expression: >-
        request.?dryRun.orValue(false) ||
        request.namespace == 'batchgate-room' && !object.spec.?automountServiceAccountToken.orValue(true) &&
        size(object.spec.containers) == 1 && !has(object.spec.containers[0].command) &&
        object.spec.containers[0].?args.orValue([]) == ['hold']
      reason: Forbidden
      message: batchgate's controller creates pods only as a dry run, or as placeholders with no sidecar
---
# Source: batchgate/templates/policy.yaml
# Kueue evicts no Workload for a spare executor. Its message names the preemptor by a label that batchgate has set.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: batchgate-spares}
spec:
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
      - {apiGroups: [kueue.x-k8s.io], apiVersions: ["*"], resources: [workloads/status], operations: [UPDATE]}
  matchConditions:
    - name: is-evicted
      expression: object.?status.?conditions.orValue([]).exists(condition, condition.type == 'Evicted')
  variables:
    - name: new
      expression: >-
        object.?status.?conditions.orValue([]).exists(condition, condition.type == 'Evicted' &&
        condition.status == 'True' && condition.message.contains('JobUID: batchgate-spare)'))
    - name: old
      expression: >-
        oldObject.?status.?conditions.orValue([]).exists(condition, condition.type == 'Evicted' &&
        condition.status == 'True' && condition.message.contains('JobUID: batchgate-spare)'))
  validations:
    - expression: variables.old || !variables.new
      reason: Forbidden
      message: a spare executor takes idle quota only, so batchgate will ask for it again when some is idle
---
# Source: batchgate/templates/policy.yaml
# The same as the first for a SparkApplication that runs on Slurm or HTCondor. It holds even once the namespace's label has gone.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: batchgate-sites}
spec:
  failurePolicy: Fail
  matchConstraints:
    objectSelector:
      matchExpressions: [{key: batchgate.io/site, operator: Exists}]
    resourceRules:
      - {apiGroups: [sparkoperator.k8s.io], apiVersions: ["*"], resources: [sparkapplications], operations: [UPDATE]}
  matchConditions:
    - name: is-ours
      expression: oldObject.metadata.?labels[?'batchgate.io/site'].hasValue()
    - name: is-not-exempt
      expression: >-
        !authorizer.group('batchgate.io').resource('gangs').namespace(request.namespace).check('release').allowed()
  validations:
    - expression: >-
        ['batchgate.io/state', 'batchgate.io/batch-job'].all(key,
        object.metadata.?annotations[?key] == oldObject.metadata.?annotations[?key])
      reason: Forbidden
      message: only batchgate writes the annotations batchgate.io/state and batchgate.io/batch-job
    - expression: >-
        !('batchgate.io/batch-job' in oldObject.metadata.?finalizers.orValue([])) ||
        object.spec.?suspend.orValue(false) &&
        object.metadata.?labels[?'batchgate.io/site'] == oldObject.metadata.?labels[?'batchgate.io/site']
      reason: Forbidden
      message: its site has this job, so it stays suspended and labelled; delete it to cancel it
---
# Source: batchgate/templates/policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: batchgate}
spec:
  policyName: batchgate
  validationActions: [Deny]
---
# Source: batchgate/templates/policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: batchgate-verdicts}
spec:
  policyName: batchgate-verdicts
  validationActions: [Deny]
---
# Source: batchgate/templates/policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: batchgate-labels}
spec:
  policyName: batchgate-labels
  validationActions: [Warn]
---
# Source: batchgate/templates/policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: batchgate-resize}
spec:
  policyName: batchgate-resize
  validationActions: [Deny]
---
# Source: batchgate/templates/policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: batchgate-wanted-sizes}
spec:
  policyName: batchgate-wanted-sizes
  validationActions: [Deny]
---
# Source: batchgate/templates/policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: batchgate-dry-runs}
spec:
  policyName: batchgate-dry-runs
  validationActions: [Deny]
---
# Source: batchgate/templates/policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: batchgate-spares}
spec:
  policyName: batchgate-spares
  validationActions: [Deny]
---
# Source: batchgate/templates/policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: batchgate-sites}
spec:
  policyName: batchgate-sites
  validationActions: [Deny]
