# A Workload holds a job's priority, window and admission, and a LocalQueue says who pays for it.
# tenants.patch.yaml adds the namespaces, and `trusted`.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: fairtime-workloads
spec:
  matchConstraints:
    resourceRules:
      - operations: [CREATE, UPDATE, DELETE]
        apiGroups: [kueue.x-k8s.io]
        apiVersions: ["*"]
        resources: [localqueues, localqueues/status, workloads, workloads/status]
  variables:
    - name: onlyActivates
      expression: >-
        request.operation == 'UPDATE' && request.?subResource.orValue('') == '' &&
        [object.spec, oldObject.spec].all(spec, spec.all(field,
          field == 'active' || object.spec[?field] == oldObject.spec[?field])) &&
        ['annotations', 'finalizers', 'labels', 'ownerReferences'].all(field,
          object.metadata[?field] == oldObject.metadata[?field])
  validations:
    - expression: request.resource.resource != 'workloads' || variables.trusted || variables.onlyActivates
      reason: Forbidden
      message: >-
        a Workload is written by Kueue and fairtime, and only spec.active is yours to set:
        edit or delete the job that it belongs to
    - expression: request.resource.resource != 'localqueues' || variables.trusted
      reason: Forbidden
      message: >-
        the LocalQueues of this namespace come from the BudgetTree: use one that `kubectl get localqueues` lists,
        or ask for the namespace to be added to a team's budget
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: fairtime-workloads
spec:
  policyName: fairtime-workloads
  validationActions: [Deny]
  paramRef:
    selector: {}
    parameterNotFoundAction: Allow
