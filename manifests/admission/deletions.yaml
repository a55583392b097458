# Deleting must end the use of GPUs, and soon. tenants.patch.yaml adds the namespaces, `trusted` and `maxGrace…`.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: fairtime-deletions
spec:
  matchConstraints:
    resourceRules:
      - {operations: [CREATE], apiVersions: ["*"], apiGroups: [""], resources: [pods/eviction]}
      - {operations: [DELETE], apiVersions: ["*"], apiGroups: [""], resources: [pods]}
      - {operations: [DELETE], apiVersions: ["*"], apiGroups: [batch], resources: [jobs]}
      - operations: [DELETE]
        apiVersions: ["*"]
        apiGroups:
          [jobset.x-k8s.io, kubeflow.org, ray.io, sparkoperator.k8s.io, trainer.kubeflow.org, workload.codeflare.dev]
        resources: ["*"]
        scope: Namespaced
  variables:
    - name: options
      expression: "request.operation == 'DELETE' ? dyn(request.options) : dyn(object).?deleteOptions.orValue({})"
    # The API server fills in the pod's own grace period where the request has none.
    - name: ownGrace
      expression: "oldObject == null ? 0 : dyn(oldObject).?spec.?terminationGracePeriodSeconds.orValue(0)"
    - name: isJob
      expression: request.resource.group == 'batch'
    - name: mayHavePods
      expression: >-
        request.resource.resource != 'pods' && (variables.isJob
          ? oldObject.spec.template.?metadata.?annotations[?'kueue.x-k8s.io/workload'].hasValue() &&
            !oldObject.?status.?conditions.orValue([]).exists(each,
              each.type in ['Complete', 'Failed'] && each.status == 'True')
          : oldObject.metadata.?labels[?'kueue.x-k8s.io/queue-name'].hasValue())
    # The garbage collector is trusted, but obeys this finalizer, which a tenant can set.
    - name: asksToOrphan
      expression: "oldObject != null && 'orphan' in oldObject.metadata.?finalizers.orValue([])"
    # Unlike other kinds, a Job orphans its pods unless the request says otherwise. kubectl does say so.
    - name: propagation
      expression: >-
        variables.options.?propagationPolicy.orValue(
          variables.options.?orphanDependents.orValue(variables.isJob || variables.asksToOrphan) ? 'Orphan' : 'Background')
  validations:
    - expression: >-
        [variables.options.?gracePeriodSeconds.orValue(0)].all(grace,
          grace <= variables.maxGraceSeconds || grace <= variables.ownGrace) || variables.trusted
      reason: Forbidden
      messageExpression: >-
        'a grace period above ' + variables.maxGracePeriod + ' (maxGracePeriod in the BudgetTree ' +
        string(params.metadata.name) + ') would keep the next job waiting: give ' +
        string(variables.maxGraceSeconds) + ' or less, or none'
    - expression: >-
        !variables.mayHavePods || variables.propagation != 'Orphan' || (!variables.asksToOrphan && variables.trusted)
      reason: Forbidden
      message: >-
        the job's pods would run on with nobody to stop them or pay for them:
        delete it with --cascade=background, which in the API is propagationPolicy Background
    # Kueue no longer stops a Job that is being deleted, and in the background its pods go only after it has.
    - expression: >-
        !variables.isJob || !variables.mayHavePods || !has(oldObject.metadata.finalizers) ||
        variables.propagation == 'Foreground' || variables.trusted
      reason: Forbidden
      message: >-
        a finalizer would keep the job's pods running with nobody to stop them:
        delete it with --cascade=foreground, or remove the finalizer first
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: fairtime-deletions
spec:
  policyName: fairtime-deletions
  validationActions: [Deny]
  paramRef:
    selector: {}
    parameterNotFoundAction: Allow
