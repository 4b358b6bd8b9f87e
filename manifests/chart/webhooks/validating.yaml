- name: jobs
  path: /validate/job
  rules:
    - apiGroups: [sparkoperator.k8s.io]
      apiVersions: [v1beta2]
      resources: [sparkapplications, scheduledsparkapplications]
      operations: [CREATE, UPDATE]
    - apiGroups: [sparkoperator.k8s.io]
      apiVersions: [v1alpha1]
      resources: [sparkconnects]
      operations: [CREATE, UPDATE]
    - apiGroups: [spark.apache.org]
      apiVersions: [v1]
      resources: [sparkapplications, sparkclusters]
      operations: [CREATE, UPDATE]
    - apiGroups: [ray.io]
      apiVersions: [v1]
      resources: [rayclusters, rayjobs, rayservices, raycronjobs]
      operations: [CREATE, UPDATE]
  # Any other update, such as the removal of a finalizer, must work while batchgate is down.
  matchConditions:
    - name: is-new-or-has-a-new-spec-or-labels
      expression: >-
        oldObject == null || object.?spec != oldObject.?spec ||
        object.metadata.?labels != oldObject.metadata.?labels
