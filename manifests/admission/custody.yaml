# A queued pod must stay where Kueue can hold it back and stop it. scope.patch.yaml adds what it matches, and
# `metadata`; tenants.patch.yaml adds the namespaces, and `trusted`.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: fairtime-custody
spec:
  variables:
    - name: podUpdate
      expression: request.kind.kind == 'Pod' && request.operation == 'UPDATE'
    - name: started
      expression: >-
        variables.metadata[1].exists(job, job.exists(meta, 'kueue.x-k8s.io/workload' in meta.?annotations.orValue({})))
    # Kueue keeps these as labels or as annotations, by its version.
    - name: ties
      expression: >-
        !variables.podUpdate ? [] : ['kueue.x-k8s.io/pod-group-name', 'kueue.x-k8s.io/prebuilt-workload-name'].filter(key,
          key in oldObject.metadata.?labels.orValue({}) || key in oldObject.metadata.?annotations.orValue({}))
    # The next two are pairs: [after this request, before it].
    - name: gates
      expression: >-
        [dyn(object), dyn(oldObject)].map(whole, whole == null ? [] :
          whole.?spec.?schedulingGates.orValue([]).map(gate, gate.name).filter(name, name.startsWith('kueue.x-k8s.io/')))
    - name: controllers
      expression: >-
        [dyn(object), dyn(oldObject)].map(whole, whole == null ? [] :
          whole.metadata.?ownerReferences.orValue([]).filter(owner, owner.?controller.orValue(false)))
    - name: newController
      expression: >-
        variables.controllers[0] == variables.controllers[1] ? '' :
          string(variables.controllers[0].map(owner, owner.kind)[?0].orValue('none'))
    # Kueue leaves a job to its owner if that is a job too. A pod that owns pods, as Spark's driver does, is no such case.
    - name: kindsThatShelter
      expression: >-
        [
          'AppWrapper', 'Deployment', 'JAXJob', 'Job', 'JobSet', 'LeaderWorkerSet', 'MPIJob', 'PaddleJob', 'PyTorchJob',
          'RayCluster', 'RayJob', 'RayService', 'ReplicaSet', 'SparkApplication', 'StatefulSet', 'TFJob', 'TrainJob',
          'XGBoostJob'
        ] + (request.kind.kind == 'Pod' ? [] : ['Pod'])
  validations:
    - expression: "!variables.podUpdate || variables.gates[0] == variables.gates[1] || variables.trusted"
      reason: Forbidden
      message: >-
        Kueue lifts its scheduling gates when it is the pod's turn: leave them, and ask `fairtime explain` why it waits
    # Kueue goes by any one pod of a group, even one that waits, to tell whether the group is queued.
    - expression: >-
        !(variables.started || 'kueue.x-k8s.io/pod-group-name' in variables.ties) ||
        object.metadata.?labels[?'kueue.x-k8s.io/queue-name'].orValue('') != '' ||
        oldObject.metadata.?labels[?'kueue.x-k8s.io/queue-name'].orValue('') == '' || variables.trusted
      reason: Forbidden
      message: >-
        without kueue.x-k8s.io/queue-name, Kueue could not stop this job: keep the label, or delete the job
    # A Job lets go of a pod that its selector no longer matches, and a selector may ask for a label's absence.
    - expression: >-
        !variables.podUpdate || !variables.started || oldObject.metadata.?labels[?'kueue.x-k8s.io/managed'].hasValue() ||
        object.metadata.?labels == oldObject.metadata.?labels || variables.trusted
      reason: Forbidden
      message: >-
        other labels could take this pod out of its job, which must be able to stop it:
        use an annotation, or put the label in the job's pod template
    - expression: >-
        variables.newController == '' ||
        !(variables.started || variables.newController in variables.kindsThatShelter) || variables.trusted
      reason: Forbidden
      message: >-
        Kueue goes by the controller in ownerReferences to tell whose turn this runs on:
        leave that entry as it is, and add any other owner without `controller: true`
    # Not even for the trusted: a StatefulSet adopts any pod with the right name, and Kueue then counts it as a replica.
    - expression: >-
        !variables.podUpdate || variables.newController != 'StatefulSet' ||
        !(variables.started || size(variables.gates[1]) > 0) || 'kueue.x-k8s.io/prebuilt-workload-name' in variables.ties
      reason: Forbidden
      message: a StatefulSet cannot adopt a queued pod that it did not make; delete the pod, and it makes its own
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: fairtime-custody
spec:
  policyName: fairtime-custody
  validationActions: [Deny]
  paramRef:
    selector: {}
    parameterNotFoundAction: Allow
