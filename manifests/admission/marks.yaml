# The annotations and labels that tie a pod to its Workload and its payer. A controller copies them from a template
# unseen, so templates are judged too. scope.patch.yaml adds what it matches, and `metadata`; tenants.patch.yaml adds
# the namespaces, and `trusted`.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: fairtime-marks
spec:
  variables:
    # Kueue's webhook adds the last three within the tenant's own request, so they can only be held from then on.
    - name: marks
      expression: >-
        [
          'fairtime.dev/protected-until', 'fairtime.dev/stop-at', 'kueue.x-k8s.io/workload',
          'kueue.x-k8s.io/workload-slice-name', 'kueue.x-k8s.io/podset', 'kueue.x-k8s.io/cluster-queue-name',
          'kueue.x-k8s.io/local-queue-name', 'kueue.x-k8s.io/prebuilt-workload-name', 'kueue.x-k8s.io/pod-group-name'
        ] + (request.kind.kind == 'Pod' && request.operation == 'UPDATE'
          ? ['kueue.x-k8s.io/managed', 'kueue.x-k8s.io/role-hash', 'kueue.x-k8s.io/pod-suspending-parent'] : [])
    - name: touched
      expression: >-
        variables.marks.filter(key, [variables.metadata.map(jobs, jobs.map(job, job.map(meta,
          (key in meta.?annotations.orValue({}) ? ' annotation ' + string(meta.annotations[key]) : '') +
          (key in meta.?labels.orValue({}) ? ' label ' + string(meta.labels[key]) : '')
        ).join('')).join(''))].all(values, values[0] != values[1]))
  validations:
    # Kueue sizes all the pods of a role by one of them, and takes each pod's word for its role.
    - expression: "!('kueue.x-k8s.io/pod-group-name' in variables.touched) || variables.trusted"
      reason: Forbidden
      message: >-
        kueue.x-k8s.io/pod-group-name would let a pod use more than its group is charged for:
        leave the label to Kueue, and run pods that belong together as a Job or a StatefulSet
    - expression: size(variables.touched) == 0 || variables.trusted
      reason: Forbidden
      messageExpression: >-
        variables.touched[0] + ' is set by Kueue or fairtime: leave it as it is, ' +
        'and take it out of a manifest that was copied from a running job'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: fairtime-marks
spec:
  policyName: fairtime-marks
  validationActions: [Deny]
  paramRef:
    selector: {}
    parameterNotFoundAction: Allow
