# What the BudgetTree rules out. scope.patch.yaml adds what it matches, and the variables that it starts from.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: fairtime-limits
spec:
  paramKind:
    apiVersion: fairtime.dev/v1alpha1
    kind: BudgetTree
  variables:
    - name: cap
      expression: string(params.spec.?policy.?maxMinRuntime.orValue('8h'))
    # Seconds are spelt out, because duration() in CEL knows no days.
    - name: tooLong
      expression: >-
        variables.changed.filter(each,
          each.key == 'fairtime.dev/min-runtime' && each.value.matches(variables.durationPattern) &&
          [[each.value, variables.cap].map(text, text.findAll('[0-9.]+[dhms]', 4).map(part,
            double(part.find('[0-9.]+')) * {'d': 86400.0, 'h': 3600.0, 'm': 60.0, 's': 1.0}[part.find('[dhms]')]
          )).map(parts, (parts + [0.0]).sum())].all(seconds, seconds[0] > seconds[1]))
    - name: priorityClasses
      expression: variables.settings.filter(each, each.key == 'kueue.x-k8s.io/priority-class')
    # `<team>` or `spare`, alone or with `.<pool>`. A team is a budget that is nobody's parent.
    - name: ourQueues
      expression: >-
        variables.settings.filter(each, each.key == 'kueue.x-k8s.io/queue-name' && [each.value.split('.', 2)].all(name,
          (size(name) == 1 || params.spec.pools.exists(pool, pool.name == name[1])) &&
          (name[0] == 'spare' || (
            params.spec.budgets.exists(budget, budget.name == name[0] || name[0] in budget.?formerNames.orValue([])) &&
            !params.spec.budgets.exists(budget, budget.?parent.orValue('') == name[0])))))
    # The first value of each is the one that counts, since a job's own metadata comes before its templates'.
    - name: terms
      expression: >-
        [
          ['fairtime.dev/min-runtime', string(params.spec.?policy.?defaultMinRuntime.orValue('1h'))],
          ['fairtime.dev/notice', '0']
        ].map(term, variables.settings.filter(each, each.key == term[0]).map(each, each.value)[?0].orValue(term[1]))
    # The window, the notice and the cap.
    - name: seconds
      expression: >-
        (variables.terms + [variables.cap]).map(text, (text.findAll('[0-9.]+[dhms]', 4).map(part,
          double(part.find('[0-9.]+')) * {'d': 86400.0, 'h': 3600.0, 'm': 60.0, 's': 1.0}[part.find('[dhms]')]
        ) + [0.0]).sum())
    - name: judgeNotice
      expression: >-
        variables.settings.exists(each, each.key == 'fairtime.dev/notice') &&
        variables.changed.exists(each,
          each.key in ['fairtime.dev/min-runtime', 'fairtime.dev/notice', 'kueue.x-k8s.io/queue-name']) &&
        variables.terms.all(text, text.matches(variables.durationPattern)) && variables.seconds[1] > 0.0
  validations:
    - expression: size(variables.tooLong) == 0
      messageExpression: >-
        variables.tooLong[0].line + ' is above the cap of ' + variables.cap + ' (maxMinRuntime in the BudgetTree ' +
        string(params.metadata.name) + '): ask for ' + variables.cap + ' or less. ' +
        'The job may still run for longer, until another needs its GPUs'
    - expression: >-
        !variables.judgeNotice ||
        (variables.seconds[0] > 0.0 && !variables.ourQueues.exists(each, each.value.split('.')[0] == 'spare'))
      messageExpression: >-
        'fairtime.dev/notice "' + variables.terms[1] + '" cannot be given to a spare job: ' +
        'remove it, or submit the job to the queue of your team with a min-runtime above 0'
    - expression: "!variables.judgeNotice || variables.seconds[0] + variables.seconds[1] <= variables.seconds[2]"
      messageExpression: >-
        'fairtime.dev/notice "' + variables.terms[1] + '" and the window together are above the cap of ' +
        variables.cap + ' (maxMinRuntime in the BudgetTree ' + string(params.metadata.name) + '): ' +
        'shorten the notice or min-runtime'
    - expression: >-
        size(variables.priorityClasses) == 0 || size(variables.ourQueues) == 0 ||
        !(variables.priorityClasses + variables.ourQueues).exists(each, each in variables.changed)
      messageExpression: >-
        variables.priorityClasses[0].line + ' cannot be used in the queue ' + variables.ourQueues[0].value +
        ', because a restart of Kueue would reset the priority that protects the job: submit it without the label. ' +
        'To order the jobs of your own team, set fairtime.dev/deadline'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: fairtime-limits
spec:
  policyName: fairtime-limits
  validationActions: [Deny]
  paramRef:
    selector: {}
    parameterNotFoundAction: Allow
