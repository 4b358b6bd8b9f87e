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
        request.userInfo.?username.orValue('') != 'system:serviceaccount:{{ .Release.Namespace }}:batchgate-controller' ||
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
        request.userInfo.?username.orValue('') == 'system:serviceaccount:{{ .Release.Namespace }}:batchgate-webhook' ||
        variables.exempt
      reason: Forbidden
      message: only batchgate notes the size that a pod has asked for; resize the pod to ask for another
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: batchgate}
spec:
  policyName: batchgate
  validationActions: [Deny]
---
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
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: batchgate-verdicts}
spec:
  policyName: batchgate-verdicts
  validationActions: [Deny]
---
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
        request.userInfo.?username.orValue('') != 'system:serviceaccount:{{ .Release.Namespace }}:batchgate-controller'
  validations:
    - expression: >-
        ['batchgate.io/queue', 'batchgate.io/priority-class', 'batchgate.io/time-limit', 'kueue.x-k8s.io/priority-class',
        'kueue.x-k8s.io/queue-name', 'kueue.x-k8s.io/max-exec-time-seconds', 'volcano.sh/queue-name'].all(key,
        object.metadata.?labels[?key] == oldObject.metadata.?labels[?key])
      message: >-
        editing a pod's labels is not the way to change its job's queue, priority class or time limit;
        use batchgate move JOB --queue QUEUE --priority-class CLASS while the job waits
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: batchgate-labels}
spec:
  policyName: batchgate-labels
  validationActions: [Warn]
---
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
        request.userInfo.?username.orValue('') != 'system:serviceaccount:{{ .Release.Namespace }}:batchgate-controller'
  variables:
    # The requests of each container, and then of the whole pod. A resize cannot add or reorder containers.
    {{- range $name, $pod := dict "new" "object" "old" "oldObject" }}
    - name: {{ $name }}
      expression: >-
        ({{ $pod }}.spec.containers + {{ $pod }}.spec.?initContainers.orValue([])).map(container,
        [dyn(container.name), dyn(container).?resources.?requests.orValue({})]) +
        [[dyn(''), dyn({{ $pod }}.spec).?resources.?requests.orValue({})]]
    {{- end }}
  validations:
    - expression: >-
        variables.new.all(new, variables.old.all(old, new[0] != old[0] || new[1].all(name,
        !quantity(new[1][name]).isGreaterThan(quantity(old[1][?name].orValue('0'))))))
      reason: Forbidden
      message: this pod cannot ask for more than its queue has reserved for it; submit the job again at the new size
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: batchgate-resize}
spec:
  policyName: batchgate-resize
  validationActions: [Deny]
---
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
        request.userInfo.?username.orValue('') == 'system:serviceaccount:{{ .Release.Namespace }}:batchgate-webhook'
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
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: batchgate-wanted-sizes}
spec:
  policyName: batchgate-wanted-sizes
  validationActions: [Deny]
---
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
        request.userInfo.?username.orValue('') == 'system:serviceaccount:{{ .Release.Namespace }}:batchgate-controller'
  validations:
    - expression: >-
        request.?dryRun.orValue(false) ||
        request.namespace == 'batchgate-room' && !object.spec.?automountServiceAccountToken.orValue(true) &&
        size(object.spec.containers) == 1 && !has(object.spec.containers[0].command) &&
        object.spec.containers[0].?args.orValue([]) == ['hold']
      reason: Forbidden
      message: batchgate's controller creates pods only as a dry run, or as placeholders with no sidecar
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: batchgate-dry-runs}
spec:
  policyName: batchgate-dry-runs
  validationActions: [Deny]
---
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
    {{- range $name, $workload := dict "new" "object" "old" "oldObject" }}
    - name: {{ $name }}
      expression: >-
        {{ $workload }}.?status.?conditions.orValue([]).exists(condition, condition.type == 'Evicted' &&
        condition.status == 'True' && condition.message.contains('JobUID: batchgate-spare)'))
    {{- end }}
  validations:
    - expression: variables.old || !variables.new
      reason: Forbidden
      message: a spare executor takes idle quota only, so batchgate will ask for it again when some is idle
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: batchgate-spares}
spec:
  policyName: batchgate-spares
  validationActions: [Deny]
---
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
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: batchgate-sites}
spec:
  policyName: batchgate-sites
  validationActions: [Deny]
