# Kueue chooses victims from a snapshot that may be out of date, and evicts them without checking their version. This
# judges each such write by what the Workload says at that moment, so a job that has its turn is stopped only once
# fairtime has named it. It needs no controller, and holds whatever the job's priority or the preempting queue's rules.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: fairtime-shield
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {operations: [UPDATE], apiGroups: [kueue.x-k8s.io], apiVersions: ["*"], resources: [workloads/status]}
  matchConditions:
    # In that JSON a quote within a text is escaped, so these can only be keys. In a bypass our queues have no check.
    - name: has-its-turn
      expression: >-
        oldObject.metadata.?annotations[?'fairtime.dev/state'].orValue('').contains('"turn":{') &&
        (oldObject.?status.?admissionChecks.orValue([]).exists(check, check.name == 'fairtime') ||
          oldObject.?status.?admission.?clusterQueue.orValue('').startsWith('fairtime.'))
  variables:
    - name: named
      expression: oldObject.metadata.annotations['fairtime.dev/state'].contains('"stop":{')
    # [after this request, before it]
    - name: preempted
      expression: >-
        [object, oldObject].map(whole, whole.?status.?conditions.orValue([]).exists(each,
          each.type == 'Evicted' && each.status == 'True' && each.reason == 'Preempted'))
  validations:
    - expression: variables.named || !variables.preempted[0] || variables.preempted[1]
      reason: Forbidden
      message: this job has its turn, and fairtime has not named it as a victim
    # Kueue takes a healthy host for lost when the Node's name is not its hostname label. It then evicts the job, or
    # moves its assignment away from its pods. And on a host that gets a taint, it fails pods that are yet to be bound.
    - expression: >-
        size(object.?status.?unhealthyNodes.orValue([])) <= size(oldObject.?status.?unhealthyNodes.orValue([]))
      reason: Forbidden
      message: fairtime stops a job whose host is lost, so Kueue need not replace that host
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: fairtime-shield
spec:
  policyName: fairtime-shield
  validationActions: [Deny]
