{{- range $name := list "webhook" "controller" }}
{{- $own := get $.Values $name }}
{{- $serves := eq $name "webhook" }}
{{- $mountsCertificate := and $serves $.Values.certManager.enabled }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: batchgate-{{ $name }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "batchgate.labels" $name | nindent 4 }}
spec:
  replicas: {{ $own.replicas }}
  strategy:
    {{- /* A new pod may need an old one's room on a full node, or its port. The last replica always stays. */}}
    rollingUpdate: {maxSurge: 1, maxUnavailable: {{ if gt (int $own.replicas) 1 }}1{{ else }}0{{ end }}}
  selector:
    matchLabels: {{- include "batchgate.labels" $name | nindent 6 }}
  template:
    metadata:
      labels: {{- include "batchgate.labels" $name | nindent 8 }}
      annotations:
        {{- $scrape := dict "prometheus.io/scrape" "true" "prometheus.io/port" (toString $own.metricsPort) }}
        {{- mergeOverwrite $scrape $.Values.podAnnotations | toYaml | nindent 8 }}
    spec:
      serviceAccountName: batchgate-{{ $name }}
      {{- include "batchgate.pod" $ | nindent 6 }}
      {{- if $own.hostNetwork }}
      hostNetwork: true
      {{- end }}
      topologySpreadConstraints:
        {{- range $domain := list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ $domain }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels: {{- include "batchgate.labels" $name | nindent 14 }}
        {{- end }}
      containers:
        - {{ include "batchgate.container" $ | indent 10 | trim }}
          args:
            - {{ $name }}
            - --namespace={{ $.Release.Namespace }}
            - --config=/etc/batchgate/config
            - --log-format={{ $.Values.log.format }}
            - --metrics-listen=[::]:{{ $own.metricsPort }}
            {{- if $serves }}
            - --listen=[::]:{{ $own.port }}
            {{- else }}
            - --placeholder-image={{ include "batchgate.image" $ }}
            {{- range $.Values.imagePullSecrets }}
            - --placeholder-pull-secret={{ .name }}
            {{- end }}
            {{- end }}
            {{- if $mountsCertificate }}
            - --certificates=/etc/batchgate/certificates
            {{- end }}
          env:
            - {name: RUST_LOG, value: "{{ $.Values.log.level }},kube_client=error"}
            {{- if not $serves }}
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            {{- end }}
          ports:
            - {name: metrics, containerPort: {{ $own.metricsPort }}}
            {{- if $serves }}
            - {name: https, containerPort: {{ $own.port }}}
            {{- end }}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 3
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          resources: {{- toYaml $own.resources | nindent 12 }}
          volumeMounts:
            - {name: config, mountPath: /etc/batchgate/config, readOnly: true}
            {{- if $mountsCertificate }}
            - {name: certificates, mountPath: /etc/batchgate/certificates, readOnly: true}
            {{- end }}
      volumes:
        - {name: config, configMap: {name: batchgate-config}}
        {{- if $mountsCertificate }}
        - {name: certificates, secret: {secretName: batchgate-webhook-issued}}
        {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: batchgate-{{ $name }}, namespace: {{ $.Release.Namespace | quote }}}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "batchgate.labels" $name | nindent 6 }}
{{- end }}
---
apiVersion: v1
kind: Service
metadata: {name: batchgate-webhook, namespace: {{ .Release.Namespace | quote }}}
spec:
  selector: {{- include "batchgate.labels" "webhook" | nindent 4 }}
  ports: [{name: https, port: 443, targetPort: https}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: batchgate-config, namespace: {{ .Release.Namespace | quote }}}
{{- /* With no data of its own, applying install.yaml again leaves the admin's as it is. */}}
{{- if omit .Values.config "version" }}
data:
  config.yaml: |
    {{- toYaml .Values.config | nindent 4 }}
{{- end }}
{{- if not .Values.priorityClassName }}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: batchgate-no-preemption}
value: 1000000000
preemptionPolicy: Never
description: Gives batchgate the next free room on a node, and stops no job for it.
{{- end }}
