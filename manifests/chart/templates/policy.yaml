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
    - expression: >-
        ['batchgate.io/gang', 'batchgate.io/queue', 'batchgate.io/backend', 'spark-role', 'spark-app-selector',
        'ray.io/node-type', 'ray.io/group'].all(key, object.metadata.?labels[?key] == oldObject.metadata.?labels[?key]) &&
        ['batchgate.io/priority-class', 'batchgate.io/client-mode', 'scheduling.k8s.io/group-name'].all(key,
        object.metadata.?annotations[?key] == oldObject.metadata.?annotations[?key]) ||
        variables.exempt
      reason: Forbidden
      message: a pod's gang, role, queue and priority class are fixed when it is created; submit the job again
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: batchgate}
spec:
  policyName: batchgate
  validationActions: [Deny]
