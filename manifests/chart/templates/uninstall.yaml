{{- /* `helm uninstall` first runs `batchgate release`, under an account that exists only for that long. */}}
{{- define "batchgate.uninstall" -}}
name: batchgate-release
annotations:
  helm.sh/hook: pre-delete
  helm.sh/hook-weight: {{ quote . }}
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded,hook-failed
{{- end }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "batchgate.uninstall" 0 | nindent 2 }}
  namespace: {{ .Release.Namespace | quote }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "batchgate.uninstall" 0 | nindent 2 }}
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [batchgate]
    verbs: [get, delete]
  - {apiGroups: [batchgate.io], resources: [gangs], verbs: [release]}
  - {apiGroups: [""], resources: [pods], verbs: [get, list, patch, delete]}
  # A shrunk driver gets its full size if its ResourceQuotas have room for its job, and is failed if not.
  - {apiGroups: [""], resources: [pods/resize, pods/status], verbs: [patch]}
  - {apiGroups: [""], resources: [resourcequotas, limitranges], verbs: [list]}
  - {apiGroups: [""], resources: [configmaps], verbs: [get]}
  - {apiGroups: [sparkoperator.k8s.io], resources: [sparkapplications], verbs: [get, list, patch]}
  - {apiGroups: [ray.io], resources: [rayclusters, rayjobs], verbs: [list, patch]}
  - {apiGroups: [kueue.x-k8s.io], resources: [workloads], verbs: [list, delete]}
  - {apiGroups: [scheduling.volcano.sh], resources: [podgroups], verbs: [list, create, patch, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {{- include "batchgate.uninstall" 1 | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: batchgate-release}
subjects: [{kind: ServiceAccount, name: batchgate-release, namespace: {{ .Release.Namespace | quote }}}]
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "batchgate.uninstall" 2 | nindent 2 }}
  namespace: {{ .Release.Namespace | quote }}
spec:
  backoffLimit: 3
  template:
    metadata:
      labels: {{- include "batchgate.labels" "release" | nindent 8 }}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      serviceAccountName: batchgate-release
      restartPolicy: Never
      {{- include "batchgate.pod" . | nindent 6 }}
      containers:
        - {{ include "batchgate.container" . | indent 10 | trim }}
          args: [release]
          {{- /* It asks for nothing, so that it starts on nodes that jobs have filled. */}}
          resources: {{- set (deepCopy .Values.controller.resources) "requests" (dict "cpu" "0" "memory" "0") | toYaml | nindent 12 }}
