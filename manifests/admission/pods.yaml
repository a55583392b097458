# What a new pod may be. The commonest owners are judged too, so that the refusal comes at `kubectl apply`.
# tenants.patch.yaml adds the namespaces, and `trusted`.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: fairtime-pods
spec:
  matchConstraints:
    resourceRules:
      - {operations: [CREATE], apiVersions: [v1], apiGroups: [""], resources: [pods]}
      - {operations: [CREATE], apiVersions: [v1], apiGroups: [apps], resources: [deployments, statefulsets]}
      - {operations: [CREATE], apiVersions: [v1], apiGroups: [batch], resources: [jobs]}
  variables:
    # Raise it to the value of your globalDefault PriorityClass, if you have one.
    - name: ordinaryPriority
      expression: "0"
    - name: pod
      expression: dyn(object).spec.?template.orValue(object)
    - name: containers
      expression: variables.pod.spec.containers + variables.pod.spec.?initContainers.orValue([])
    - name: gates
      expression: variables.pod.spec.?schedulingGates.orValue([])
    # A controller is trusted, but the template that it makes a pod from is a tenant's.
    - name: exempt
      expression: >-
        !(request.kind.kind == 'Pod' && has(object.metadata.ownerReferences)) && variables.trusted
    # Kueue's webhook has run by now. fairtime-marks guards the annotation, and fairtime-custody the gate.
    - name: queued
      expression: >-
        request.kind.kind == 'Pod'
          ? object.metadata.?annotations[?'kueue.x-k8s.io/workload'].hasValue() ||
            variables.gates.exists(gate, gate.name == 'kueue.x-k8s.io/admission')
          : [dyn(object), variables.pod].exists(each,
              each.?metadata.?labels[?'kueue.x-k8s.io/queue-name'].orValue('') != '')
    - name: poolResources
      expression: params.spec.pools.map(pool, pool.?resource.orValue('none'))
    # Kubernetes gives a device only to a container that has a limit for it.
    - name: asksForGpus
      expression: >-
        variables.containers.map(each, each.?resources.?limits.orValue({})).exists(limits, limits.exists(name,
          string(limits[name]) != '0' && (name in variables.poolResources ||
            ['nvidia.com/gpu', 'nvidia.com/mig-', 'amd.com/gpu'].exists(prefix, name.startsWith(prefix)))))
  validations:
    # Padding would take the other expressions past CEL's cost limit.
    - expression: >-
        (size(variables.gates) <= 100 && size(variables.containers) <= 100 &&
          variables.containers.all(each, size(each.?resources.?limits.orValue({})) <= 32)) || variables.exempt
      reason: Forbidden
      message: >-
        the pod is too large to check: give it at most 100 containers, 100 scheduling gates,
        and 32 resource limits for each container
    - expression: variables.queued || !variables.asksForGpus || variables.exempt
      reason: Forbidden
      message: >-
        GPUs in this namespace are given out by Kueue: put the label kueue.x-k8s.io/queue-name on the job,
        with a queue that `kubectl get localqueues` lists, and leave it to Kueue to resume the job
    - expression: variables.pod.spec.?nodeName.orValue('') == '' || !variables.asksForGpus || variables.exempt
      reason: Forbidden
      message: >-
        nodeName would put a GPU pod on a host without waiting for its turn:
        remove it, and choose the host with a nodeSelector on kubernetes.io/hostname
    # Only a pod has `priority` filled in. Kueue places a queued one where there is room, so that evicts nobody.
    - expression: >-
        variables.pod.spec.?priority.orValue(0) <= variables.ordinaryPriority || variables.queued ||
        variables.pod.spec.?preemptionPolicy.orValue('') == 'Never' || variables.exempt
      reason: Forbidden
      message: >-
        with this PriorityClass, a pod outside Kueue could evict protected jobs:
        remove priorityClassName, or name a class whose preemptionPolicy is Never
    - expression: >-
        variables.pod.spec.?terminationGracePeriodSeconds.orValue(0) <= 300 || !variables.queued || variables.exempt
      reason: Forbidden
      message: >-
        terminationGracePeriodSeconds above 300 would keep the next job waiting: set 300 or less.
        For more time to save, ask for fairtime.dev/notice
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: fairtime-pods
spec:
  policyName: fairtime-pods
  validationActions: [Deny]
  paramRef:
    selector: {}
    parameterNotFoundAction: Allow
