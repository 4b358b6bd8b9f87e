{{- /*
The API server sends batchgate only Spark and Ray objects of labelled namespaces, so an outage
refuses those and nothing else. No caBundle is rendered: it is filled in, and repaired, at run time.
*/}}
{{- range $kind := list "Mutating" "Validating" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: {{ $kind }}WebhookConfiguration
metadata:
  name: batchgate
  {{- if $.Values.certManager.enabled }}
  annotations:
    cert-manager.io/inject-ca-from: {{ $.Release.Namespace }}/batchgate-webhook
  {{- end }}
webhooks: {{- include "batchgate.webhooks" (list $ (lower $kind)) | indent 2 }}
{{- end }}
