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
{{- $kinds := list "ClusterRole" }}
{{- /* A rule with no resourceNames would cover every Secret. */}}
{{- with .Values.config.sites }}
{{- $kinds = append $kinds "Role" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: batchgate-sites, namespace: {{ $.Release.Namespace | quote }}}
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get]
    resourceNames:
      {{- range $name, $site := . }}
      - {{ required (printf "config.sites.%s.keySecret is not set" $name) $site.keySecret | quote }}
      {{- end }}
{{- end }}
{{- range $kind := $kinds }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {name: batchgate-sites{{ if eq $kind "Role" }}, namespace: {{ $.Release.Namespace | quote }}{{ end }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: batchgate-sites}
subjects: [{kind: ServiceAccount, name: batchgate-controller, namespace: {{ $.Release.Namespace | quote }}}]
{{- end }}
