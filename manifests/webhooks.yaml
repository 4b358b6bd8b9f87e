# The API server sends batchgate only Spark objects of labelled namespaces, so an outage refuses
# those and nothing else. The webhook fills in each caBundle itself.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: batchgate
webhooks:
  - name: spark-pods.batchgate.io
    clientConfig:
      service: {name: batchgate-webhook, namespace: batchgate-system, path: /mutate/spark-pod}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
    objectSelector:
      matchExpressions:
        - {key: spark-role, operator: In, values: [driver, executor]}
        - {key: spark-app-selector, operator: Exists}
    # The webhooks of Kueue and spark-operator run after this one and change what it has set.
    reinvocationPolicy: IfNeeded
    namespaceSelector:
      matchExpressions:
        - {key: batchgate.io/backend, operator: Exists}
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, batchgate-system]}
    failurePolicy: Fail
    sideEffects: None
    timeoutSeconds: 10
    admissionReviewVersions: [v1]
  - name: spark-conf-maps.batchgate.io
    clientConfig:
      service: {name: batchgate-webhook, namespace: batchgate-system, path: /mutate/spark-conf-map}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [CREATE]}
    # The conf map has no labels. A CEL error would refuse the object, hence each has().
    matchConditions:
      - name: has-spark-properties
        expression: has(object.data) && 'spark.properties' in object.data
      - name: is-named-as-a-drivers
        expression: >-
          has(object.metadata.name) && object.metadata.name.endsWith('-conf-map') &&
          (object.metadata.name.startsWith('spark-drv-') || object.metadata.name.contains('-spark-drv'))
    namespaceSelector:
      matchExpressions:
        - {key: batchgate.io/backend, operator: Exists}
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, batchgate-system]}
    failurePolicy: Fail
    sideEffects: None
    timeoutSeconds: 10
    admissionReviewVersions: [v1]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: batchgate
webhooks:
  - name: jobs.batchgate.io
    clientConfig:
      service: {name: batchgate-webhook, namespace: batchgate-system, path: /validate/job}
    rules:
      - apiGroups: [sparkoperator.k8s.io]
        apiVersions: [v1beta2]
        resources: [sparkapplications, scheduledsparkapplications]
        operations: [CREATE, UPDATE]
    # Any other update, such as the removal of a finalizer, must work while batchgate is down.
    matchConditions:
      - name: is-new-or-has-a-new-spec-or-labels
        expression: >-
          oldObject == null || object.?spec != oldObject.?spec ||
          object.metadata.?labels != oldObject.metadata.?labels
    namespaceSelector:
      matchExpressions:
        - {key: batchgate.io/backend, operator: Exists}
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, batchgate-system]}
    failurePolicy: Fail
    sideEffects: None
    timeoutSeconds: 10
    admissionReviewVersions: [v1]
