{{- if .Values.certManager.enabled }}
{{- if not .Values.certManager.issuerRef }}
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {name: batchgate-root, namespace: {{ .Release.Namespace | quote }}}
spec: {selfSigned: {}}
---
# The CA keeps its key when it is renewed, so the certificates that it has signed stay good.
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: batchgate-ca, namespace: {{ .Release.Namespace | quote }}}
spec:
  isCA: true
  commonName: batchgate CA
  duration: 87600h
  secretName: batchgate-ca
  privateKey: {rotationPolicy: Never}
  issuerRef: {name: batchgate-root}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {name: batchgate-ca, namespace: {{ .Release.Namespace | quote }}}
spec: {ca: {secretName: batchgate-ca}}
{{- end }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: batchgate-webhook, namespace: {{ .Release.Namespace | quote }}}
spec:
  dnsNames: [batchgate-webhook.{{ .Release.Namespace }}.svc]
  secretName: batchgate-webhook-issued
  issuerRef: {{ .Values.certManager.issuerRef | default (dict "name" "batchgate-ca") | toJson }}
{{- end }}
