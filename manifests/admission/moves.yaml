# The controller may patch jobs only to send one to another pool on its list. RBAC cannot name a field, so this does.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: fairtime-moves
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - operations: [UPDATE]
        apiVersions: ["*"]
        apiGroups: [batch, jobset.x-k8s.io, kubeflow.org, ray.io, sparkoperator.k8s.io, trainer.kubeflow.org, workload.codeflare.dev]
        resources: ["*"]
  matchConditions:
    - name: by-the-controller
      # Its namespace is the operator's choice, and a team may have an account of the same name.
      expression: >-
        request.userInfo.username.endsWith(':fairtime') &&
        authorizer.group('fairtime.dev').resource('budgettrees').subresource('status').check('patch').allowed()
  variables:
    # [after this request, before it]
    - name: labels
      expression: "[object, oldObject].map(whole, whole.metadata.?labels.orValue({}))"
  validations:
    - expression: >-
        object.spec == oldObject.spec &&
        ['annotations', 'finalizers', 'ownerReferences'].all(field, object.metadata[?field] == oldObject.metadata[?field]) &&
        variables.labels.all(labels, 'kueue.x-k8s.io/queue-name' in labels && labels.all(key,
          key == 'kueue.x-k8s.io/queue-name' || variables.labels[0][?key] == variables.labels[1][?key]))
      reason: Forbidden
      message: fairtime's controller may change nothing of a job but its queue
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: fairtime-moves
spec:
  policyName: fairtime-moves
  validationActions: [Deny]
